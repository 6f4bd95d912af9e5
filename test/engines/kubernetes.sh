#!/bin/bash
# The part of `box` that starts a cluster of one node. It has no image yet, and its sandbox image is
# localhost/pause:1. The handler `redoubt` is set up as an operator would; `binary-name` goes through
# runc's shim.

: "${folder:?}"
programs=/var/cache/redoubt-k8s/bin
node_address=10.99.0.1
state=$folder/lib/cluster
certificate=$state/certificate.pem key=$state/key.pem kubeconfig=$folder/home/.kube/config

# The bridge leads nowhere. It gives the node an address that is not loopback.
prepare_node() {
	inside sh -ec "hostname node; echo '$node_address node' >>/etc/hosts
		ip link add node0 type bridge; ip address add $node_address/24 dev node0
		ip link set node0 up"
	# The kubelet would set these for the whole machine, so it is shown copies.
	local setting copy
	for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
		kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
		copy=$state/$(basename "${setting%=*}")
		echo "${setting#*=}" >"$copy"
		inside mount --bind "$copy" "/proc/sys/${setting%=*}"
	done
}

configure_containerd() {
	cat - "$1" >"$folder/containerd.toml" <<-END
		version = 2
		[plugins."io.containerd.grpc.v1.cri"]
		sandbox_image = "localhost/pause:1"
		restrict_oom_score_adj = true # Root may lack CAP_SYS_RESOURCE.
		[plugins."io.containerd.grpc.v1.cri".cni]
		bin_dir = "/usr/lib/cni"
		conf_dir = "$state/cni"
		[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
		runtime_type = "io.containerd.runc.v2"
		[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.binary-name]
		runtime_type = "io.containerd.runc.v2"
		pod_annotations = ["dev.redoubt.*"]
		options = { BinaryName = "/opt/bin/redoubt" }
		[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.inline]
		runtime_type = "io.containerd.redoubt.v1"
		options = { policy = "/etc/redoubt/policy.json" }
	END
	inside redoubt install containerd --config "$folder/containerd.toml" &>"$folder/log/install.log"
	cat >"$state/cni/pods.conflist" <<-END
		{"cniVersion": "1.0.0", "name": "pods", "plugins": [
		  {"type": "bridge", "bridge": "cni0", "isDefaultGateway": true,
		   "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}]}
	END
}

# One throwaway certificate is the authority's, the server's and the administrator's.
make_credentials() {
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
		-keyout "$key" -out "$certificate" -subj /O=system:masters/CN=admin \
		-addext "subjectAltName=IP:127.0.0.1,IP:$node_address,DNS:node" 2>"$folder/log/openssl.log"
	cat >"$kubeconfig" <<-END
		apiVersion: v1
		kind: Config
		current-context: box
		clusters:
		- {name: box, cluster: {server: "https://127.0.0.1:6443", certificate-authority: $certificate}}
		users: [{name: admin, user: {client-certificate: $certificate, client-key: $key}}]
		contexts: [{name: box, context: {cluster: box, user: admin}}]
	END
}

start_api_server() {
	start_daemon etcd --data-dir /var/lib/etcd --unsafe-no-fsync \
		--listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379 \
		--listen-peer-urls http://127.0.0.1:2380
	start_daemon kube-apiserver --etcd-servers http://127.0.0.1:2379 \
		--advertise-address $node_address --service-cluster-ip-range 10.96.0.0/24 \
		--tls-cert-file "$certificate" --tls-private-key-file "$key" \
		--client-ca-file "$certificate" --authorization-mode RBAC \
		--kubelet-client-certificate "$certificate" --kubelet-client-key "$key" \
		--service-account-key-file "$certificate" --service-account-signing-key-file "$key" \
		--service-account-issuer https://127.0.0.1:6443
}

start_controllers() {
	local needed=job,serviceaccount,root-ca-cert-publisher,garbagecollector,namespace,nodelifecycle
	start_daemon kube-controller-manager --kubeconfig "$kubeconfig" --leader-elect=false \
		--secure-port 0 --root-ca-file "$certificate" --controllers $needed \
		--node-monitor-grace-period 10m
	start_daemon kube-scheduler --kubeconfig "$kubeconfig" --leader-elect=false --secure-port 0
}

start_kubelet() {
	cat >"$state/kubelet.yaml" <<-END
		apiVersion: kubelet.config.k8s.io/v1beta1
		kind: KubeletConfiguration
		containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
		cgroupDriver: cgroupfs
		failSwapOn: false
		oomScoreAdj: 0
		protectKernelDefaults: true
		syncFrequency: 3s # How soon a volume follows its ConfigMap.
		volumePluginDir: $state/volume-plugins
		authentication: {x509: {clientCAFile: $certificate}}
		evictionHard: {memory.available: 50Mi, nodefs.available: "0%", imagefs.available: "0%"}
		imageGCHighThresholdPercent: 100
	END
	start_daemon kubelet --config "$state/kubelet.yaml" --kubeconfig "$kubeconfig" \
		--node-ip $node_address
}

# start_cluster TOML
start_cluster() {
	[ -x $programs/kubelet ] || die "run test/engines/install-kubernetes first"
	link_programs $programs/{etcd,kube-apiserver,kube-controller-manager,kube-scheduler,kubelet,kubectl}
	mkdir -p "$state/cni" "$(dirname "$kubeconfig")"
	prepare_node
	make_credentials
	start_api_server
	configure_containerd "$1"
	start_containerd
	pause=1 wait_for 300 inside kubectl get --raw /readyz
	start_controllers
	start_kubelet
	pause=1 wait_for 300 inside kubectl wait --for=condition=Ready node/node --timeout=10s
	pause=1 wait_for 300 inside kubectl get serviceaccount/default configmap/kube-root-ca.crt
}
