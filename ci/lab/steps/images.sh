# shellcheck shell=bash
# The kind node image and the k3s stand-in. Needs no network.

ROOT=$LAB/rootfs
WORK=$LAB/build
K8S=$LAB/conda/bin
BASE_IMAGE=orphanproof-lab/base:local

ensure_images() {
  local base
  docker image inspect "$BASE_IMAGE" "$ORPHANPROOF_LAB_NODE_IMAGE" "$ORPHANPROOF_LAB_K3S_IMAGE" >/dev/null 2>&1 ||
    rm -f "$LAB"/stamps/build_*
  base="${CONDA_PACKAGES[*]} $NODE_PACKAGES $(digest steps/images.sh images base)"
  once build_base_images "$base"
  once build_node_image "$base $(digest node)"
  once build_k3s_image "$base $(digest k3s)"
  rm -rf --one-file-system "$WORK"
  docker image prune -f >/dev/null
}

digest() { (cd "$SCRIPTS" && find "$@" -type f -print0 | sort -z | xargs -0 sha256sum | sha256sum); }

kubernetes_version() { "$K8S/kubeadm" version -o short; }

# The names under which kubeadm looks for the control plane's images.
image_names() { in_ns "$K8S/kubeadm" config images list --kubernetes-version "$(kubernetes_version)"; }
image_name() { image_names | grep "/$1:"; }

# begin NAME: starts an image's files in $FILES.
begin() {
  FILES=$WORK/$1
  rm -rf --one-file-system "$FILES"
  mkdir -p "$FILES/usr/local/bin"
}

# from_root FILE...: copies programs, with their libraries, from the Debian root.
from_root() {
  local file
  for file in "$@" $(chroot "$ROOT" ldd "$@" 2>/dev/null | grep -oP '\s\K/\S+' | sort -u); do
    install -D "$ROOT$(chroot "$ROOT" readlink -f "$file")" "$FILES$file"
  done
}

add_shell() {
  from_root /bin/busybox
  ln -s busybox "$FILES/bin/sh"
}

# import_as NAME [OPTION...]: makes an image of $FILES alone.
import_as() {
  install -d -m 1777 "$FILES/tmp"
  tar -C "$FILES" -c . | docker import -c 'ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin' "${@:2}" - "$1"
}

# layer_as NAME INSTRUCTION...: makes an image of $FILES on top of the base image.
layer_as() {
  printf '%s\n' "FROM $BASE_IMAGE" "COPY ${FILES##*/} /" "${@:2}" >"$WORK/Dockerfile"
  tar -C "$WORK" -c Dockerfile "${FILES##*/}" | docker build -t "$1" -
}

build_base_images() {
  local name
  for name in kube-apiserver kube-controller-manager kube-scheduler; do
    begin $name
    # conda-forge's Kubernetes binaries need no library, but they need the loader.
    from_root /lib64/ld-linux-x86-64.so.2
    cp "$K8S/$name" "$FILES/usr/local/bin/"
    import_as "$(image_name $name)"
  done

  begin kube-proxy
  cp "$K8S/kube-proxy" "$FILES/usr/local/bin/"
  from_root /usr/sbin/xtables-nft-multi /usr/sbin/conntrack /lib/x86_64-linux-gnu/libm.so.6
  mkdir -p "$FILES"/{etc,usr/lib/x86_64-linux-gnu}
  cp -a "$ROOT/usr/lib/x86_64-linux-gnu/xtables" "$FILES/usr/lib/x86_64-linux-gnu/"
  cp "$ROOT/etc/protocols" "$FILES/etc/"
  for name in ip{,6}tables{,-save,-restore}; do ln -s xtables-nft-multi "$FILES/usr/sbin/$name"; done
  import_as "$(image_name kube-proxy)"

  begin etcd
  add_shell
  cp "$LAB/etcd/usr/bin/etcd" "$FILES/usr/local/bin/etcd.real"
  cp "$SCRIPTS/images/etcd" "$FILES/usr/local/bin/"
  import_as "$(image_name etcd)"

  begin coredns
  add_shell
  cp "$K8S/coredns" "$SCRIPTS/images/Corefile" "$FILES/"
  import_as "$(image_name coredns)" -c 'ENTRYPOINT ["/bin/sh","-c","exec /coredns -conf /Corefile","coredns"]'

  begin pause
  gcc -Os -static -s -o "$FILES/pause" "$SCRIPTS/images/pause.c"
  import_as "$(image_name pause)" -c 'ENTRYPOINT ["/pause"]'

  begin base
  cp -a "$ROOT/." "$FILES/"
  cp -r "$SCRIPTS/base/." "$FILES/"
  cp "$K8S"/{kubeadm,kubelet,kubectl} "$FILES/usr/bin/"
  sed -i "s|@PAUSE@|$(image_name pause)|" "$FILES/etc/containerd/config.toml"
  mkdir -p "$FILES"/etc/{kubernetes/manifests,cni/net.d}
  rm -rf "$FILES"/etc/systemd/system/*.wants
  import_as "$BASE_IMAGE"
}

build_node_image() {
  local unit units
  begin node
  cp -r "$SCRIPTS/node/." "$FILES/"
  printf %s "$(kubernetes_version)" >"$FILES/kind/version"
  units=$FILES/etc/systemd/system
  mkdir "$units/multi-user.target.wants"
  ln -s ../containerd.service ../kubelet.service "$units/multi-user.target.wants/"
  ln -s /lib/systemd/system/multi-user.target "$units/default.target"
  # Units that would act on the machine's kernel, disks or consoles.
  for unit in getty.target timers.target systemd-journald-audit.socket dev-hugepages.mount \
    systemd-{sysctl,binfmt,modules-load,remount-fs,pstore,random-seed,logind,firstboot,repart}.service \
    proc-sys-fs-binfmt_misc.{auto,}mount sys-{kernel-debug,kernel-tracing,kernel-config,fs-fuse-connections}.mount; do
    ln -s /dev/null "$units/$unit"
  done
  seed_containerd "$FILES/var/lib/containerd"
  layer_as "$ORPHANPROOF_LAB_NODE_IMAGE" 'ENV container=docker' 'STOPSIGNAL SIGRTMIN+3' \
    'ENTRYPOINT ["/usr/local/bin/node-init"]'
}

# seed_containerd DIR: fills a containerd store with the control plane's images.
seed_containerd() (
  printf 'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]\n' >"$WORK/seed.toml"
  nsenter --net="/run/netns/$NETNS" containerd -c "$WORK/seed.toml" --root "$1" --state "$WORK/seed" -a "$WORK/seed.sock" &
  seed=$!
  trap 'kill $seed; wait $seed || true' EXIT
  image_names | xargs docker save | ctr -a "$WORK/seed.sock" --connect-timeout 60s -n k8s.io images import --no-unpack -
)

build_k3s_image() {
  begin k3s
  cp -r "$SCRIPTS/k3s/." "$FILES/"
  cp "$K8S"/kube-{apiserver,controller-manager,scheduler,proxy} "$LAB/etcd/usr/bin/etcd" "$FILES/usr/local/bin/"
  docker save -o "$FILES/usr/share/k3s/images.tar" "$(image_name pause)" "$(image_name coredns)"
  sed -i "s|@COREDNS@|$(image_name coredns)|" "$FILES/usr/share/k3s/coredns.yaml"
  layer_as "$ORPHANPROOF_LAB_K3S_IMAGE" 'VOLUME /var/lib/kubelet /var/lib/rancher/k3s /var/lib/cni /var/log' \
    'ENTRYPOINT ["/bin/k3s"]' 'CMD ["agent"]'
}
