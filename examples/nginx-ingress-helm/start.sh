# Usage: start.sh CHECKOUT [ARGS]
# The chart's schema refers to /helm-charts, which only the image has, so this runs on a copy that refers to itself.
set -e
checkout=$(realpath "$1")
shift
cd "$(mktemp -d)"
cp -r "$checkout/helm-charts" "$checkout/watches.yaml" .
sed -i "s|file://./helm-charts|file://$PWD/helm-charts|" helm-charts/nginx-ingress/values.schema.json
exec "$checkout/bin/helm-operator" run --watches-file=watches.yaml "$@"
