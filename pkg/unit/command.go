package unit

import (
	"errors"
	"path"
	"strings"
)

// Command is one command of an Exec setting.
type Command struct {
	Setting Setting
	Prefix  string   // any of -@:+! that stood before the program
	Words   []string // the program and its arguments: unquoted, specifiers expanded, variables not
}

// Arg is one word of a command as it is run.
type Arg struct {
	Value string
	Pos   Pos // the setting, or the variable's definition if the text came from one
}

// Commands returns the commands of a setting such as ExecStart, after resets.
// The error is a [Problem] for which systemd would not use the line; the other
// commands are returned with it.
func (u *Unit) Commands(key string) ([]Command, error) {
	var (
		all []Command
		err error
	)
	for _, s := range u.List(u.section(), key) {
		commands, problem := u.parseCommands(s)
		all = append(all, commands...)
		if problem != nil && problem.Fatal && err == nil {
			err = *problem
		}
	}
	return all, err
}

// parseCommands splits a setting at each lone semicolon.
func (u *Unit) parseCommands(s Setting) ([]Command, *Problem) {
	var commands []Command
	for rest := s.Value; rest != ""; {
		first, after, err := nextWord(rest, lenientEscapes)
		if err != nil {
			return commands, &Problem{Pos: s.Pos, Message: s.Key + "= is ignored: " + err.Error()}
		}
		if rest = after; first == ";" {
			continue
		}
		c := Command{Setting: s, Prefix: commandPrefix(first)}
		if c.Words, rest, err = u.parseWords(first[len(c.Prefix):], rest); err == nil {
			err = c.validate()
		}
		if err != nil {
			return commands, &Problem{Pos: s.Pos, Message: s.Key + "=: " + err.Error(), Fatal: !strings.Contains(c.Prefix, "-")}
		}
		commands = append(commands, c)
	}
	return commands, nil
}

func commandPrefix(word string) string {
	for i := range len(word) {
		seen := word[:i]
		switch c := word[i : i+1]; {
		case strings.Contains("-@:", c) && !strings.Contains(seen, c):
		case c == "+" && !strings.ContainsAny(seen, "+!"):
		case c == "!" && !strings.Contains(seen, "+") && strings.Count(seen, "!") < 2:
		default:
			return seen
		}
	}
	return word
}

func (u *Unit) parseWords(program, s string) (words []string, rest string, err error) {
	for word := program; ; {
		if word, err = u.expandSpecifiers(word); err != nil {
			return nil, "", err
		}
		if words = append(words, word); s == "" {
			return words, "", nil
		}
		if word, rest, err = nextWord(s, lenientEscapes); err != nil {
			return nil, "", err
		}
		switch strings.TrimRight(s[:len(s)-len(rest)], whitespace) {
		case ";":
			return words, rest, nil
		case `\;`:
			word = ";"
		}
		s = rest
	}
}

func (c Command) validate() error {
	switch program := c.Words[0]; {
	case program == "" || program == "." || program == ".." || !isSafe(program) || strings.HasSuffix(program, "/"),
		!path.IsAbs(program) && strings.Contains(program, "/"):
		return errors.New("the program must be an absolute path or a plain name")
	case strings.Contains(c.Prefix, "@") && len(c.Words) < 2:
		return errors.New("the prefix @ needs a name after the program")
	}
	return nil
}

// Expand returns the program and the arguments that it gets. A word $NAME
// becomes any number of arguments, ${NAME} stays within its word, and $$ is a
// dollar sign. The name that the prefix @ gives the process is left out.
func (c Command) Expand(env Environment) []Arg {
	var args []Arg
	for i, word := range c.Words {
		switch {
		case i == 1 && strings.Contains(c.Prefix, "@"):
		case i == 0 || strings.Contains(c.Prefix, ":"):
			args = append(args, Arg{word, c.Setting.Pos})
		case strings.HasPrefix(word, "$") && !strings.HasPrefix(word, "${") && !strings.HasPrefix(word, "$$"):
			variable := env[word[1:]]
			values, _ := splitWords(variable.Value, plainEscapes)
			for _, value := range values {
				args = append(args, Arg{value, variable.Pos})
			}
		default:
			args = append(args, env.substitute(word, c.Setting.Pos))
		}
	}
	return args
}

func (env Environment) substitute(word string, pos Pos) Arg {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(word, "$")
		out.WriteString(before)
		if !found {
			return Arg{out.String(), pos}
		}
		if !strings.HasPrefix(after, "{") {
			out.WriteByte('$')
			word = strings.TrimPrefix(after, "$")
			continue
		}
		end := strings.IndexAny(after, ":}")
		if end < 0 {
			return Arg{out.String() + "$" + after, pos}
		}
		if after[end] == ':' { // ${NAME:-default} is the shell's, and stays text
			out.WriteString("$" + after[:end+1])
		} else if variable, set := env[after[1:end]]; set {
			out.WriteString(variable.Value)
			pos = variable.Pos
		}
		word = after[end+1:]
	}
}
