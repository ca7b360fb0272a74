# shellcheck shell=bash
# What the action and ci/release must agree on. It moves to the repository's root.
cd "$(dirname "${BASH_SOURCE[0]}")/../.." || exit

SOURCE=(.cargo Cargo.toml Cargo.lock cli fixtures harness suites)
TAG=v$(sed -n 's/^version = "\([^"]*\)".*/\1/p' Cargo.toml)
REPOSITORY=$(sed -n 's/^repository = "\([^"]*\)".*/\1/p' cli/Cargo.toml)
# shellcheck disable=SC2034 # the scripts that read this file use it
RELEASE_URL=$REPOSITORY/releases/download/$TAG

# macOS has no sha256sum.
if command -v sha256sum >/dev/null; then SHA256=(sha256sum); else SHA256=(shasum -a 256); fi

# The same for a checkout and for any copy of it, whether or not the copy kept its links.
source_digest() {
  find -L "${SOURCE[@]}" -type f -print0 | LC_ALL=C sort -z | xargs -0 "${SHA256[@]}" | "${SHA256[@]}" | cut -c1-64
}
