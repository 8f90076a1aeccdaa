package format

import (
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
)

func TestFaultsThatAreHardToSeeAreNamed(t *testing.T) {
	fromYAML := func(doc string) error { return YAMLFault(doc, yaml.Unmarshal([]byte(doc), new(yaml.Node))) }
	from := func(f Format) func(string) error {
		return func(doc string) error { _, _, err := f.Get(doc, "/a"); return err }
	}
	for _, c := range []struct {
		read      func(string) error
		doc, want string
	}{
		{fromYAML, "a:\n\t- b\n", "line 2: not valid YAML: the line is indented with a tab"},
		{fromYAML, "a:\u00a01\nb: 2\n", "line 1: not valid YAML: the line has the invisible character U+00A0"},
		{fromYAML, "a: 1\n\n# caf\xe9\nb: 2\n", "line 3: not valid YAML: the line is not UTF-8"},
		{fromYAML, "a: 1\n# “b”\nb: c: d\n", "line 3: not valid YAML: mapping values"},
		{from(JSON{}), "{\r\n“a”: 1}", "line 2: not valid JSON: the line has the curly quote “"},
		{from(JSON{}), BOM + "{,}\r\n", "line 1: not valid JSON: invalid character ','"},
		{from(TOML{}), "a = 1\rb = 2\r", "line 1: not valid TOML: the line ends in CR alone"},
		{from(TOML{}), "\na =\u200b1", "line 2: not valid TOML: the line has the invisible character U+200B"},
		{from(Env{}), "# caf\xe9\nA=caf\xe9\n", "line 2: the line is not UTF-8"},
		{from(DockerEnv{}), "# caf\xe9\nA=1\n", "line 1: the line is not UTF-8"},
	} {
		if err := c.read(c.doc); err == nil || !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("%q: %v, want %s", c.doc, err, c.want)
		}
	}
}
