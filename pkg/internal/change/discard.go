package change

// Discard names folders that a removed service wrote for itself. They are deleted once the
// change is committed, and so are neither shown in a diff nor brought back by an undo.
func (t *Transition) Discard(folders ...string) { t.plan.discard = append(t.plan.discard, folders...) }

// DiscardOnUndo names folders that a new service writes for itself.
func (s *Stage) DiscardOnUndo(folders ...string) { s.UndoDiscards = append(s.UndoDiscards, folders...) }

func (e *Engine) discard(folders []string) {
	for _, folder := range folders {
		if err := e.Node.Files.RemoveAll(folder); err != nil {
			e.Progress("left behind: " + err.Error())
		}
	}
}
