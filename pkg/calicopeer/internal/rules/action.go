package rules

import (
	"fmt"
	"strings"

	"github.com/nodeprep/nodeprep/pkg/calicopeer/internal/model"
	"github.com/nodeprep/nodeprep/pkg/calicopeer/internal/node"
	"github.com/nodeprep/nodeprep/pkg/internal/lint"
)

func (c checker) checkAction() {
	n := c.calico
	if fault := n.FelixFault; fault != nil {
		c.Report(lint.FileMalformed, fault.Pos, fault.What, fault.Fix)
	}
	variable, file := n.Variable(node.VarAction), n.FelixFile
	effective := variable
	if variable.Value == "" {
		effective = file
	}
	if stranded := c.unitEnv[node.VarAction]; stranded.Value != "" && effective.Value == "" && !strings.EqualFold(stranded.Value, string(model.Drop)) {
		c.Report(actionUnused, stranded.Pos, fmt.Sprintf("Felix never sees this %s of %s: %s does not pass the variable to its container", node.FelixKey, stranded.Value, n.Agent.Unit),
			"add -e "+node.VarAction+" to its docker run")
	}
	if !literal(effective) {
		return
	}
	action, err := model.ParseAction(effective.Value)
	switch {
	case err != nil:
		c.Report(actionInvalid, effective.Pos, fmt.Sprintf("Felix exits, as %q is no value of %s", effective.Value, node.FelixKey), "write RETURN, ACCEPT or DROP")
	case !n.Since(1, 0) && n.Agent.Image != "" && effective.Value != string(action):
		c.Report(actionInvalid, effective.Pos, fmt.Sprintf("the Felix of calico-node %s exits, as it reads %s only in capitals", n.Version, node.FelixKey), "write "+string(action))
	case action == model.Drop && storedAction(c.FS) != model.Drop:
		c.Report(actionDrop, effective.Pos, node.FelixKey+" is DROP, so pods cannot reach a service whose endpoint is on their own node",
			"kubectl calicopeer apply --endpoint-to-host RETURN leaves the decision to the host's firewall; with DROP it records that this is meant")
	}
	if variable.Value != "" && file.Value != "" && !strings.EqualFold(variable.Value, file.Value) {
		c.Report(actionShadowed, file.Pos, fmt.Sprintf("this %s of %s has no effect: %s is %s, and the environment wins", node.FelixKey, file.Value, variable, variable.Value),
			"make the two agree, or stop passing the variable")
	}
}
