# shellcheck shell=bash
# Debian's registry on loopback, with TLS and a token login. Its files are in $SCRATCH/registry.

REGISTRY=localhost:5000
PASSWORD=$(openssl rand -hex 12)

# log_in PASSWORD: as `docker login` would.
log_in() {
  mkdir -p "$DOCKER_CONFIG"
  jq -n --arg host $REGISTRY --arg login "lane:$1" '{auths: {($host): {auth: $login | @base64}}}' \
    >"$DOCKER_CONFIG/config.json"
}

start_registry() {
  local dir=$SCRATCH/registry
  local certificate=(openssl req -x509 -newkey rsa:2048 -nodes -days 1)
  mkdir "$dir"
  "${certificate[@]}" -subj /CN=lane -keyout "$dir/ca.key" -out "$dir/ca.crt" 2>/dev/null
  "${certificate[@]}" -subj /CN=localhost -keyout "$dir/tls.key" -out "$dir/tls.crt" -CA "$dir/ca.crt" \
    -CAkey "$dir/ca.key" -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE 2>/dev/null
  cat >"$dir/config.yaml" <<YAML
version: 0.1
storage: {filesystem: {rootdirectory: "$dir/data"}}
http: {addr: "127.0.0.1:5000", tls: {certificate: "$dir/tls.crt", key: "$dir/tls.key"}}
auth:
  token: {realm: "https://localhost:5001/token", service: registry, issuer: lane, rootcertbundle: "$dir/ca.crt"}
YAML
  python3 "$ROOT/ci/lanes/support/token_server.py" 5001 "$dir"/tls.{crt,key} "lane:$PASSWORD" 2>"$dir/tokens.log" &
  docker-registry serve "$dir/config.yaml" >"$dir/registry.log" 2>&1 &
  export SSL_CERT_FILE=$dir/ca.crt DOCKER_CONFIG=$SCRATCH/docker
  log_in "$PASSWORD"
  for port in 5000 5001; do await "port $port" curl -so /dev/null --cacert "$dir/ca.crt" "https://localhost:$port"; done
}
