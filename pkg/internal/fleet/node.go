package fleet

// NodeCommand is the hidden first argument with which the plugin's binary is started on a node.
const NodeCommand = "__node"

// The words after NodeCommand.
const (
	// roleStart, in the pod, starts the worker and then does as roleAttach.
	roleStart = "start"
	// roleAttach, in the pod, joins standard input and output to the worker.
	roleAttach = "attach"
	// roleWork, on the host, is the worker.
	roleWork = "work"
)

func unitOf(worker string) string { return "nodeprep-run-" + worker + ".service" }
