#!/bin/sh
# Installs a release of orphanproof, once its checksum is verified. It needs curl or wget, tar and gzip.
#   ORPHANPROOF_INSTALL_DIR    where the program goes; by default ~/.local/bin
#   ORPHANPROOF_RELEASE_URL    a mirror of the release's files
# It exits with 3 if the release has no program for this platform, and with 1 on any other failure.

# In braces, so that a shell runs nothing of a script that was cut short.
{
  set -eu
  # `ci/release assemble` fills this in.
  release=
  release=${ORPHANPROOF_RELEASE_URL:-$release}
  release=${release%/}
  folder=${ORPHANPROOF_INSTALL_DIR:-$HOME/.local/bin}

  # fail MESSAGE [STATUS]
  fail() {
    printf 'error: %s Nothing was installed.\n' "$1" >&2
    exit "${2:-1}"
  }
  has() { command -v "$1" >/dev/null; }

  download() {
    if has curl; then
      curl -fsSL --retry 2 --connect-timeout 30 --speed-time 60 -o "$work/$1" "$release/$1"
    else
      # No timeout: -T crashes the wget of Debian's BusyBox.
      wget -q -O "$work/$1" "$release/$1"
    fi || fail "The download of $release/$1 failed or was cut short."
  }

  [ $# = 0 ] || fail "This script takes no arguments. ORPHANPROOF_INSTALL_DIR says where the program goes."
  [ -n "$release" ] || fail "This script belongs to no release. Use a release's install.sh, or set ORPHANPROOF_RELEASE_URL."
  has curl || has wget || fail "This script needs curl or wget."
  has sha256sum || has shasum || fail "This script needs sha256sum or shasum."

  platform=$(uname -sm)
  no_program() { fail "The release has no program for $platform. Build it: cargo install --locked --path cli, in a checkout." 3; }
  case $platform in
    "Linux x86_64") target=x86_64-unknown-linux-musl ;;
    "Linux aarch64" | "Linux arm64") target=aarch64-unknown-linux-musl ;;
    "Darwin arm64") target=aarch64-apple-darwin ;;
    *) no_program ;;
  esac

  work=$(mktemp -d)
  staged=
  trap 'rm -rf "$work" ${staged:+"$staged"}' EXIT
  trap 'exit 1' HUP INT TERM

  download SHA256SUMS
  grep -qE '^[0-9a-f]{64}  ' "$work/SHA256SUMS" || fail "$release/SHA256SUMS is not a list of checksums."
  line=$(grep -m1 -xE "[0-9a-f]{64}  orphanproof-v[0-9A-Za-z.+-]+-$target\.tar\.gz" "$work/SHA256SUMS") || no_program
  expected=${line%% *}
  archive=${line##* }

  download "$archive"
  actual=$(if has sha256sum; then sha256sum; else shasum -a 256; fi <"$work/$archive")
  actual=${actual%% *}
  [ "$actual" = "$expected" ] || fail "The checksum of $release/$archive is $actual, and SHA256SUMS says $expected."

  # Beside its final place, so that it replaces an earlier program in one step, and only if it runs.
  [ ! -d "$folder/orphanproof" ] || fail "$folder/orphanproof is a folder."
  { mkdir -p "$folder" && staged=$(mktemp -d "$folder/.orphanproof.XXXXXX"); } ||
    fail "Cannot write to $folder. Set ORPHANPROOF_INSTALL_DIR to another folder."
  tar -xzof "$work/$archive" -C "$staged" orphanproof || fail "Cannot unpack $archive into $folder."
  version=$("$staged/orphanproof" --version) || fail "The program in $archive does not run here."
  mv -f "$staged/orphanproof" "$folder/orphanproof"

  echo "Installed $version in $folder."
  case :$PATH: in
    *:"$folder":*) ;;
    *) echo "That folder is not on your PATH. Add it: export PATH=\"$folder:\$PATH\"" ;;
  esac
}
