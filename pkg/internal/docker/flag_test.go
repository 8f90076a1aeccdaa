package docker

import "testing"

// A flag is stored as its String, so that must read back as the same flag.
func FuzzFlag(f *testing.F) {
	for _, text := range []string{"--mtu 1400", "-H fd://", "-D", "--log-opt=a=b c", "--icc=0", "--new"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		flag, err := ParseFlag(text)
		if err != nil {
			return
		}
		if again, err := ParseFlag(flag.String()); err != nil || again != flag {
			t.Fatalf("%q is %+v, and reads back as %+v, %v", text, flag, again, err)
		}
	})
}
