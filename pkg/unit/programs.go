package unit

// Programs is [Command.Expand] for a command that may be wrapped: it leaves out
// a leading env or sudo, and for "sh -c" lists each program of the script. It
// knows a shell's quotes, separators and plain variables, and no more.
func (c Command) Programs(env Environment) [][]Arg {
	programs, _ := c.programs(env)
	return programs
}
