package unit

import "strings"

// shellEscaped are the characters that a backslash protects in double quotes.
const shellEscaped = "\"\\`$"

// ParseEnvFile reads an EnvironmentFile and returns its assignments in order.
// Like systemd, and unlike a shell, it expands nothing and skips a line such as
// "export NAME=VALUE", or a first line behind a byte order mark.
func ParseEnvFile(path string, data []byte) []Variable {
	text, _, _ := strings.Cut(string(data), "\x00")
	var variables []Variable
	line, counted := 1, 0
	for rest := text; ; {
		if rest = strings.TrimLeft(rest, whitespace); rest == "" {
			return variables
		}
		if isComment(rest) {
			rest = skipEnvComment(rest)
			continue
		}
		start := len(text) - len(rest)
		end := 1 + strings.IndexAny(rest[1:], "=\n\r")
		if end == 0 {
			return variables
		}
		name, assigns := strings.TrimRight(rest[:end], whitespace), rest[end] == '='
		if rest = rest[end+1:]; !assigns {
			continue
		}
		var value string
		if value, rest = envValue(rest); ValidVariableName(name) {
			line += strings.Count(text[counted:start], "\n")
			counted = start
			variables = append(variables, Variable{name, value, Pos{path, line}})
		}
	}
}

func isNewline(c byte) bool { return c == '\n' || c == '\r' }

// skipEnvComment lets a backslash continue the comment, as before systemd 254.
func skipEnvComment(s string) string {
	for i := 0; i < len(s); i++ {
		if s[i] == '\\' {
			i++
		} else if isNewline(s[i]) {
			return s[i:]
		}
	}
	return ""
}

// envValue reads quoted parts, then bare text, in which quotes are not special.
func envValue(s string) (value, rest string) {
	var out []byte
	for s = strings.TrimLeft(s, " \t"); s != "" && (s[0] == '"' || s[0] == '\''); s = strings.TrimLeft(s, " \t") {
		out, s = appendQuoted(out, s)
	}
	keep, i := len(out), 0
	for ; i < len(s) && !isNewline(s[i]); i++ {
		if s[i] == '\\' {
			if i++; i < len(s) && !isNewline(s[i]) {
				out = append(out, s[i])
			}
			keep = len(out)
		} else if out = append(out, s[i]); !isSpace(s[i]) {
			keep = len(out)
		}
	}
	return string(out[:keep]), s[min(i, len(s)):]
}

func appendQuoted(out []byte, s string) ([]byte, string) {
	for i := 1; i < len(s); i++ {
		switch {
		case s[i] == s[0]:
			return out, s[i+1:]
		case s[i] != '\\' || s[0] == '\'':
			out = append(out, s[i])
		default:
			if i++; i == len(s) || s[i] == '\n' {
				continue
			}
			if strings.IndexByte(shellEscaped, s[i]) < 0 {
				out = append(out, '\\')
			}
			out = append(out, s[i])
		}
	}
	return out, ""
}

// QuoteEnv returns value as the right side of a line in an EnvironmentFile,
// bare where it can be. A shell that sources the file reads the same value.
// systemd takes only UTF-8 with no NUL.
func QuoteEnv(value string) string {
	var out strings.Builder
	bare := true
	for _, c := range []byte(value) {
		bare = bare && (isAlphanumeric(c) || strings.IndexByte("_-+=.,:/@%", c) >= 0)
		if strings.IndexByte(shellEscaped, c) >= 0 {
			out.WriteByte('\\')
		}
		out.WriteByte(c)
	}
	if bare {
		return value
	}
	return `"` + out.String() + `"`
}
