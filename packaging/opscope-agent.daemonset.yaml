# The agent on each node. Set `image` to your build of packaging/Containerfile, and apply this in a
# namespace that allows privileged pods.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: opscope-agent
  labels:
    app.kubernetes.io/name: opscope-agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: opscope-agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: opscope-agent
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9753"
    spec:
      hostPID: true
      # This also gives it the node's name, for its captures and its `host` label.
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      automountServiceAccountToken: false
      # NVIDIA's container runtime is what brings in NVML. Where it is not the nodes' default, name
      # its class here, and give nodes without it a copy of this DaemonSet that names none.
      # runtimeClassName: nvidia
      nodeSelector:
        kubernetes.io/os: linux
        kubernetes.io/arch: amd64
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
        - key: amd.com/gpu
          operator: Exists
      # Time to take the probes off. A kill before that can leave breakpoints in the targets.
      terminationGracePeriodSeconds: 90
      containers:
        - name: agent
          image: opscope
          imagePullPolicy: IfNotPresent
          args:
            - agent
            - --all
            - --output=/var/lib/opscope/agent
            - --listen=0.0.0.0:9753
            # - --push=http://pyroscope:4040
          env:
            # NVML for every GPU, without claiming one from the scheduler.
            - name: NVIDIA_VISIBLE_DEVICES
              value: all
            - name: NVIDIA_DRIVER_CAPABILITIES
              value: utility
          ports:
            - name: metrics
              containerPort: 9753
          # There is no limit on memory, as the kernel would then kill the whole container, with the
          # helper that takes the probes off. --max-memory bounds the recorder.
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
          securityContext:
            privileged: true
          volumeMounts:
            - name: sys
              mountPath: /sys
              readOnly: true
            - name: pod-logs
              mountPath: /var/log/pods
              readOnly: true
            - name: state
              mountPath: /var/lib/opscope
      volumes:
        - name: sys
          hostPath:
            path: /sys
            type: Directory
        - name: pod-logs
          hostPath:
            path: /var/log/pods
            type: Directory
        - name: state
          hostPath:
            path: /var/lib/opscope
            type: DirectoryOrCreate
