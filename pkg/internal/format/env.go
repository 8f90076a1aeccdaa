package format

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/nodeprep/nodeprep/pkg/unit"
)

// Env edits a systemd EnvironmentFile. Keys are variable names; values are literal.
type Env struct{}

// Name implements Format.
func (Env) Name() string { return "env" }

// Get implements Format.
func (Env) Get(doc, key string) (string, bool, error) { return lastValue(systemdAssignments(doc, key)) }

// Set implements Format.
func (Env) Set(doc, key, value string) (string, error) {
	want := variables(doc)
	want[key] = value
	return confirm(assign(doc, systemdAssignments(doc, key), key+"="+unit.QuoteEnv(value)), want)
}

// Delete implements Format.
func (Env) Delete(doc, key string) (string, error) {
	want := variables(doc)
	delete(want, key)
	return confirm(unassign(doc, systemdAssignments(doc, key)), want)
}

func variables(doc string) map[string]string {
	all := map[string]string{}
	for _, variable := range unit.ParseEnvFile("", []byte(doc)) {
		all[variable.Name] = variable.Value
	}
	return all
}

// confirm refuses an edit that systemd would read as anything but the one intended.
func confirm(edited string, want map[string]string) (string, error) {
	if !maps.Equal(variables(edited), want) {
		return "", errors.New("the file cannot be edited safely: look for an unclosed quote, a backslash at its end, a byte order mark or a stray carriage return")
	}
	return edited, nil
}

// Empty implements Format.
func (Env) Empty(doc string) bool { return strings.TrimSpace(doc) == "" }

// DockerEnv edits a file for `docker run --env-file`, in which quotes are part of the value.
type DockerEnv struct{}

// Name implements Format.
func (DockerEnv) Name() string { return "docker-env" }

// Get implements Format.
func (DockerEnv) Get(doc, key string) (string, bool, error) {
	return lastValue(dockerAssignments(doc, key))
}

// Set implements Format.
func (DockerEnv) Set(doc, key, value string) (string, error) {
	if strings.ContainsAny(value, "\r\n") {
		return "", errors.New("the value of " + key + " has a line break, which docker's env files cannot hold")
	}
	return assign(doc, dockerAssignments(doc, key), key+"="+value), nil
}

// Delete implements Format.
func (DockerEnv) Delete(doc, key string) (string, error) {
	return unassign(doc, dockerAssignments(doc, key)), nil
}

// Empty implements Format.
func (DockerEnv) Empty(doc string) bool { return Env{}.Empty(doc) }

// assignment covers lines[first:end] of a document.
type assignment struct {
	first, end int
	value      string
}

func splitLines(doc string) []string { return slices.Collect(strings.Lines(doc)) }

func systemdAssignments(doc, key string) []assignment {
	lines := splitLines(doc)
	var found []assignment
	for _, variable := range unit.ParseEnvFile("", []byte(doc)) {
		if variable.Name != key {
			continue
		}
		// Quotes and backslashes carry a value over several lines. It ends where the next line would begin another.
		a := assignment{first: min(variable.Pos.Line, len(lines)) - 1, value: variable.Value}
		for a.end = a.first + 1; a.end < len(lines); a.end++ {
			if len(unit.ParseEnvFile("", []byte(strings.Join(lines[a.first:a.end], "")+"NEXT=\n"))) > 1 {
				break
			}
		}
		found = append(found, a)
	}
	return found
}

func dockerAssignments(doc, key string) []assignment {
	var found []assignment
	for i, line := range splitLines(strings.TrimPrefix(doc, BOM)) {
		if value, ok := strings.CutPrefix(strings.TrimLeft(line, " \t"), key+"="); ok {
			found = append(found, assignment{i, i + 1, strings.TrimRight(value, "\r\n")})
		}
	}
	return found
}

func lastValue(found []assignment) (string, bool, error) {
	if len(found) == 0 {
		return "", false, nil
	}
	return found[len(found)-1].value, true, nil
}

// assign replaces the assignment that wins, or appends one.
func assign(doc string, found []assignment, line string) string {
	return editLines(doc, func(lines []string) []string {
		line += Newline(doc)
		if len(found) == 0 {
			return append(lines, line)
		}
		last := found[len(found)-1]
		return slices.Replace(lines, last.first, last.end, line)
	})
}

func unassign(doc string, found []assignment) string {
	return editLines(doc, func(lines []string) []string {
		for _, a := range slices.Backward(found) {
			lines = slices.Delete(lines, a.first, a.end)
		}
		return lines
	})
}

// editLines keeps a document's byte order mark, and its lack of a final newline.
func editLines(doc string, edit func(lines []string) []string) string {
	body, hasBOM := strings.CutPrefix(doc, BOM)
	unended := body != "" && !strings.HasSuffix(body, "\n")
	if unended {
		body += Newline(doc)
	}
	body = strings.Join(edit(splitLines(body)), "")
	if unended {
		body = strings.TrimSuffix(body, Newline(doc))
	}
	if hasBOM {
		return BOM + body
	}
	return body
}
