# shellcheck shell=bash
# A private dockerd in a network namespace that has no link to the outside.

start_engine() {
  if engine_is_up; then return; fi
  stop_engine
  say "starting dockerd"
  ip netns add "$NETNS"
  in_ns ip link set lo up
  # The only name server that containers are told about is on loopback.
  echo 'nameserver 127.0.0.1' >"$LAB/resolv.conf"
  install "$SCRIPTS/runc-held-caps" "$LAB/"
  # cgroup-parent is relative, so containers stay below the caller's cgroups and limits.
  jq -n --arg lab "$LAB" --arg host "$DOCKER_HOST" --arg parent "$NETNS" '{
    "data-root": "\($lab)/data",
    "exec-root": "\($lab)/run",
    "pidfile": "\($lab)/dockerd.pid",
    "hosts": [$host],
    "dns": ["127.0.0.1"],
    "deprecated-key-path": "\($lab)/key.json",
    "storage-driver": "overlay2",
    "runtimes": {"runc-held-caps": {"path": "\($lab)/runc-held-caps"}},
    "default-runtime": "runc-held-caps",
    "cgroup-parent": $parent
  }' >"$LAB/daemon.json"
  # A private mount namespace keeps Docker's mounts out of the machine's mount table.
  # shellcheck disable=SC2016 # the inner shell expands it
  setsid -f nsenter --net="/run/netns/$NETNS" unshare --mount --propagation private \
    env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin LAB="$LAB" \
    sh -c 'mount --bind "$LAB/resolv.conf" /etc/resolv.conf && mount --make-rshared / &&
           exec dockerd --config-file "$LAB/daemon.json"' </dev/null >"$LAB/logs/dockerd.log" 2>&1 9>&-
  for _ in $(seq 600); do
    if engine_is_up; then
      remove_containers
      return
    fi
    sleep 0.2
  done
  tail -n 20 "$LAB/logs/dockerd.log" >&2
  die "dockerd did not start"
}

remove_containers() {
  docker ps -aq | xargs -r docker rm -f -v >/dev/null
  docker network prune -f >/dev/null
}

# Images and downloads stay, for the next `up`.
stop_engine() {
  local pid cgroups controller path dir
  if engine_is_up; then remove_containers; fi
  if pid=$(cat "$LAB/dockerd.pid" 2>/dev/null) && grep -qsaF "$LAB/daemon.json" "/proc/$pid/cmdline"; then
    cgroups=$(cat "/proc/$pid/cgroup")
    kill "$pid"
    for _ in $(seq 300); do
      grep -qsaF "$LAB/daemon.json" "/proc/$pid/cmdline" || break
      sleep 0.2
    done
    while IFS=: read -r _ controller path; do
      controller=${controller#name=}
      dir=/sys/fs/cgroup/${controller:-unified}${path%/}/$NETNS
      [ ! -d "$dir" ] || find "$dir" -depth -type d -exec rmdir {} +
    done <<<"$cgroups"
  fi
  # A cache from another boot names processes that are not ours.
  rm -rf --one-file-system "$LAB/dockerd.pid" "$LAB/run"
  [ ! -e "/run/netns/$NETNS" ] || ip netns delete "$NETNS"
}
