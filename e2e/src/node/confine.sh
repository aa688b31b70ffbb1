# Runs "$@" so that a kubelet changes nothing on the machine. This shell is the first process of new
# namespaces for mounts, the network, processes, IPC and the host name, and they all end with it.
set -eu
PATH="$PATH:/usr/sbin:/sbin"

mount --make-rprivate /
for folder in /run /var/log; do
    mount -t tmpfs tmpfs "$folder"
done

# crun refuses a machine with both versions of cgroups.
if mountpoint -q /sys/fs/cgroup/unified; then
    umount /sys/fs/cgroup/unified
fi
for hierarchy in $(awk '$2 ~ "^/sys/fs/cgroup" { print $2 }' /proc/self/mounts); do
    mount -o remount,bind,ro "$hierarchy"
done

# A kubelet writes these kernel settings unless they have its values, so it is shown files that have them.
for folder in vm kernel fs; do
    mount --bind -o ro "/proc/sys/$folder" "/proc/sys/$folder"
done
mkdir /run/settings
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    file=$(mktemp -p /run/settings)
    echo "${setting#*=}" > "$file"
    mount --bind "$file" "/proc/sys/${setting%=*}"
done

# containerd and the kubelet make some folders whatever their settings say.
for folder in /etc /opt /var/lib; do
    layer=$(mktemp -d -p /run)
    mkdir "$layer/upper" "$layer/work"
    mount -t overlay overlay -o "lowerdir=$folder,upperdir=$layer/upper,workdir=$layer/work" "$folder"
done
mount --make-rshared /

# There is no default route, so nothing leaves.
ip link set lo up
ip link add node type veth peer name nowhere
ip address add "$NODE_ADDRESS/24" dev node
ip address add "$API_ADDRESS/32" dev node
ip link set nowhere up
ip link set node up

# Without `exec`, since the first process must collect those that have lost their parent.
"$@"
