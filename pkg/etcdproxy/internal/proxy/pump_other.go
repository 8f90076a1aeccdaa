//go:build !linux

package proxy

import (
	"errors"
	"io"
	"net"
	"sync/atomic"
)

// pump copies until src ends, which gives nil, or fails. It sets traffic whenever bytes pass.
func pump(dst, src *net.TCPConn, traffic *atomic.Bool) error {
	buf := make([]byte, 16<<10)
	for {
		n, err := src.Read(buf)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		traffic.Store(true)
		if _, err := dst.Write(buf[:n]); err != nil {
			return errWrite
		}
	}
}
