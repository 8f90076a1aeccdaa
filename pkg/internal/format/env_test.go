package format

import (
	"testing"

	"pgregory.net/rapid"
)

func TestEnvSetReplacesOnlyTheAssignmentThatWins(t *testing.T) {
	for doc, want := range map[string]string{
		"":                                  "K=new\n",
		"# K=off\r\nA=1":                    "# K=off\r\nA=1\r\nK=new",
		"K=1\nK=2\nB=3\n":                   "K=1\nK=new\nB=3\n",
		"K=\"one\ntwo\"\nB=3\n":             "K=new\nB=3\n",
		"K=one \\\n  two\n# note\nB=3\n":    "K=new\n# note\nB=3\n",
		"A='text\nK=inside a value'\nB=3\n": "A='text\nK=inside a value'\nB=3\nK=new\n",
	} {
		if got, _ := (Env{}).Set(doc, "K", "new"); got != want {
			t.Errorf("%q became %q, want %q", doc, got, want)
		}
	}
}

func TestEnvDeleteUndoesSet(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := rapid.SampledFrom([]Format{Env{}, DockerEnv{}}).Draw(t, "format")
		doc := rapid.StringMatching(`([A-C]=[a-z ]{0,4}\n|# [a-z]*\n|\n){0,4}([A-C]=x)?`).Draw(t, "doc")
		value := rapid.StringMatching(`[ -~é]{0,12}`).Draw(t, "value")
		edited, err := f.Set(doc, "KEY", value)
		if got, found, _ := f.Get(edited, "KEY"); err != nil || !found || got != value {
			t.Fatalf("%q reads back as %q, %v", edited, got, err)
		}
		if back, _ := f.Delete(edited, "KEY"); back != doc {
			t.Fatalf("%q came back as %q", doc, back)
		}
	})
}

func FuzzEnv(f *testing.F) {
	f.Add("A=1\nK=\"two\nlines\"\n")
	f.Add("A=\"never closed\n")
	f.Add("A=continued\\")
	f.Add("A=1\rK=2\r")
	f.Fuzz(func(t *testing.T, doc string) {
		edited, err := Env{}.Set(doc, "K", "new")
		if err != nil {
			return
		}
		before, _, _ := Env{}.Get(doc, "A")
		after, _, _ := Env{}.Get(edited, "A")
		if got, _, _ := (Env{}).Get(edited, "K"); got != "new" || before != after {
			t.Fatalf("%q became %q", doc, edited)
		}
	})
}
