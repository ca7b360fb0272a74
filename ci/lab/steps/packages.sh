# shellcheck shell=bash
# Everything that needs the network: Debian and conda-forge packages.

HOST_PACKAGES=(ca-certificates debootstrap docker.io gcc iproute2 iptables jq libc6-dev make)
NODE_PACKAGES=systemd,dbus,containerd,runc,containernetworking-plugins,iptables,iproute2,conntrack,procps,jq,busybox,curl
CONDA_PACKAGES=(coredns=1.8.4 kubernetes=1.34.3 kubernetes-kind=0.31.0 kubernetes-helm kustomize)

install_packages() {
  install_host_packages
  once install_conda_packages "${CONDA_PACKAGES[*]}"
  once unpack_etcd trixie
  once bootstrap_node_root "$NODE_PACKAGES"
  ln -sf "$LAB"/conda/bin/{kind,kubectl,helm,kustomize,kube-apiserver,kube-controller-manager} \
    "$LAB/etcd/usr/bin/etcd" "$LAB/bin/"
}

# The cache may outlive the machine's packages, so they have no stamp.
install_host_packages() (
  if [ "$(dpkg-query -W -f '${db:Status-Status}\n' "${HOST_PACKAGES[@]}" 2>&1 | sort -u)" = installed ]; then
    return
  fi
  say "installing ${HOST_PACKAGES[*]}"
  # The packages must not start their daemons.
  if [ ! -e /usr/sbin/policy-rc.d ]; then
    trap 'rm /usr/sbin/policy-rc.d' EXIT
    printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
    chmod +x /usr/sbin/policy-rc.d
  fi
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -qq -y \
    --no-install-recommends "${HOST_PACKAGES[@]}" >"$LAB/logs/apt.log"
)

conda_create() {
  command -v micromamba >/dev/null || die "micromamba is not on PATH: install it first"
  rm -rf "$1"
  micromamba create -qy -c conda-forge -p "$@"
}

install_conda_packages() { conda_create "$LAB/conda" "${CONDA_PACKAGES[@]}"; }

install_go() {
  conda_create "$LAB/go" go-nocgo
  ln -sf "$LAB"/go/bin/{go,gofmt} "$LAB/bin/"
}

# The mirror that this machine's apt uses.
debian_mirror() {
  apt-get update -qq >&2
  # shellcheck disable=SC2016 # apt expands it
  apt-get indextargets --format '$(REPO_URI)' 'Release: bookworm' 'Identifier: Packages' | sed -n 1p
}

# Debian 13 has etcd 3.5; the API server refuses streaming lists on conda-forge's 3.4.
# The machine's own apt sources are left alone.
unpack_etcd() {
  local apt=$LAB/apt-trixie
  rm -rf "$apt" "$LAB/etcd"
  mkdir -p "$apt"/{lists/partial,cache}
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $(debian_mirror) trixie main" >"$apt/sources.list"
  local options=(-o Dir::Etc::SourceList="$apt/sources.list" -o Dir::Etc::SourceParts=-
    -o Dir::State::Lists="$apt/lists" -o Dir::Cache="$apt/cache" -o APT::Sandbox::User=root)
  apt-get "${options[@]}" update
  (cd "$apt" && apt-get "${options[@]}" download etcd-server)
  dpkg-deb -x "$apt"/etcd-server_*.deb "$LAB/etcd"
  rm -rf "$apt"
}

bootstrap_node_root() {
  local root=$LAB/rootfs
  rm -rf --one-file-system "$root"
  # In a private mount namespace, debootstrap's /proc and /sys mounts cannot outlive it.
  unshare --mount debootstrap --variant=minbase --include="$NODE_PACKAGES" bookworm "$root" "$(debian_mirror)"
  rm -rf "$root"/var/cache/apt/archives/*.deb "$root"/var/lib/apt/lists/* "$root"/usr/share/{man,locale}/*
  : >"$root/etc/apt/sources.list"
}
