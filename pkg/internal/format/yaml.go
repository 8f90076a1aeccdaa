package format

import (
	"errors"
	"strings"

	"go.yaml.in/yaml/v4"
)

// YAMLFault words an error of the YAML library, whose own words name neither tabs nor encodings.
func YAMLFault(doc string, err error) *SyntaxError {
	fault, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return unparsable(doc, 1, "YAML", err.Error())
	}
	if strings.Contains(fault.Message, "max depth") {
		return &SyntaxError{max(fault.Mark.Line, 1), "nested past the limit of 10,000 deep"}
	}
	line := fault.Mark.Line
	if line == 0 {
		line = LineAt(doc, fault.Mark.Index) // a fault of the encoding has only an offset
	}
	// A value may go on over lines, so the parser may stop at the line after the cause.
	for _, suspect := range []int{line, line - 1} {
		text := lineOf(doc, suspect)
		switch content := strings.TrimLeft(text, " \t"); {
		case suspect < line && (strings.HasPrefix(content, "#") || strings.TrimSpace(content) == ""):
		case strings.Contains(text[:len(text)-len(content)], "\t"):
			return &SyntaxError{suspect, "not valid YAML: the line is indented with a tab; use spaces"}
		case oddity(text) != "":
			return unparsable(doc, suspect, "YAML", "")
		}
	}
	return unparsable(doc, line, "YAML", fault.Message)
}
