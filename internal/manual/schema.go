package manual

import (
	"encoding/json"
	"fmt"
	"strings"
)

// Schema returns the JSON Schema of one document of a settings file, in the draft that editors know best.
func Schema(plugins []Plugin) ([]byte, error) {
	var kinds, definitions, choices []string
	for _, plugin := range plugins {
		kinds = append(kinds, fmt.Sprintf("%q", plugin.Kind))
		definitions = append(definitions, fmt.Sprintf("%q: %s", plugin.Kind, plugin.Schema))
		choices = append(choices, fmt.Sprintf(`{
			"if": {"type": "object", "required": ["kind"], "properties": {"kind": {"const": %[1]q}}},
			"then": {"$ref": "#/definitions/%[1]s"}}`, plugin.Kind))
	}
	text, err := json.MarshalIndent(json.RawMessage(fmt.Sprintf(`{
		"$schema": "http://json-schema.org/draft-07/schema#",
		"$comment": "Written by make docs from the plugins' settings types. Do not edit.",
		"title": "A document of a nodeprep settings file",
		"type": ["object", "null"],
		"required": ["kind"],
		"properties": {"kind": {"description": "The plugin that reads this document.", "enum": [%s]}},
		"allOf": [%s],
		"definitions": {%s}}`,
		strings.Join(kinds, ","), strings.Join(choices, ","), strings.Join(definitions, ","))), "", "  ")
	return append(text, '\n'), err
}
