"""Turns a plugin's `-o json` into a task's result: changed, failed and, for --diff, the diff."""

import json

from ansible.plugins.action import ActionBase


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp=None, task_vars=None):
        super().run(tmp, task_vars)
        rc = int(self._task.args["rc"])
        try:
            report = json.loads(self._task.args["stdout"])
        except ValueError:
            return {"failed": True, "msg": f"no report, and exit code {rc}: is the plugin on the host's PATH?"}

        for finding in report["findings"]:
            if finding["severity"] != "info":
                self._display.warning(f"{task_vars['inventory_hostname']}: {finding['message']}")
        diff = [change["diff"] for change in report["changes"]]
        diff += [f"{action['action']} {action['unit']}: {action['reason']}\n" for action in report["actions"]]
        return {
            "changed": report["changed"],
            "failed": rc != 0,
            "msg": report.get("error", report["outcome"]),
            "outcome": report["outcome"],
            "diff": {"prepared": "".join(diff)},
        }
