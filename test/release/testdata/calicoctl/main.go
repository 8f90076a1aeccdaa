// Command calicoctl is the stand-in of calicopeer's tests.
package main

import (
	"os"

	"github.com/nodeprep/nodeprep/test/calicopeer/standin"
)

func main() { os.Exit(standin.Main("3.32.1")) }
