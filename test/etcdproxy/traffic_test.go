//go:build linux

package etcdproxy_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nodeprep/nodeprep/test/lab"
)

// traffic is clients that each put a new key every 20 ms, with a timeout of a second, and watch their keys.
type traffic struct {
	t       testing.TB
	writers []*writer
	stop    func()
}

type writer struct {
	client *clientv3.Client
	prefix string
	quit   atomic.Bool

	mu      sync.Mutex
	acked   []string
	seen    map[string]bool
	lastAck time.Time
	stall   time.Duration // the longest time between two acknowledgements
}

func (c *cluster) traffic(clients int, urls ...string) *traffic {
	tr := &traffic{t: c.t}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for range clients {
		w := &writer{client: c.dial(urls...), prefix: fmt.Sprintf("/%x/", rand.Uint64()), seen: map[string]bool{}}
		tr.writers = append(tr.writers, w)
		events := w.client.Watch(ctx, w.prefix, clientv3.WithPrefix(), clientv3.WithCreatedNotify())
		<-events
		running.Go(func() { w.watch(events) })
		running.Go(func() { w.write(ctx) })
	}
	tr.stop = sync.OnceFunc(func() {
		cancel()
		for _, w := range tr.writers {
			w.client.Close()
		}
		running.Wait()
	})
	c.t.Cleanup(tr.stop)
	if !tr.flows(patience) {
		c.t.Fatal("no write gets through")
	}
	tr.takeStall()
	return tr
}

func (w *writer) watch(events clientv3.WatchChan) {
	for batch := range events {
		w.mu.Lock()
		for _, event := range batch.Events {
			w.seen[string(event.Kv.Key)] = true
		}
		w.mu.Unlock()
	}
}

func (w *writer) write(ctx context.Context) {
	for n := 0; ctx.Err() == nil && !w.quit.Load(); n++ {
		key := fmt.Sprint(w.prefix, n)
		putCtx, cancel := context.WithTimeout(ctx, time.Second)
		_, err := w.client.Put(putCtx, key, "x")
		cancel()
		if err == nil {
			w.mu.Lock()
			if !w.lastAck.IsZero() {
				w.stall = max(w.stall, time.Since(w.lastAck))
			}
			w.acked, w.lastAck = append(w.acked, key), time.Now()
			w.mu.Unlock()
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// flows reports whether within the limit every client has ten writes in a row acknowledged, each
// within 0.9 s: a client that spreads its writes over a bad member never does.
func (tr *traffic) flows(limit time.Duration) bool {
	type streak struct {
		from    int
		lastAck time.Time
	}
	streaks := map[*writer]*streak{}
	for deadline := time.Now().Add(limit); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		done := 0
		for _, w := range tr.writers {
			w.mu.Lock()
			if s := streaks[w]; s == nil || w.lastAck.Sub(s.lastAck) > 900*time.Millisecond {
				streaks[w] = &streak{from: len(w.acked)}
			}
			streaks[w].lastAck = w.lastAck
			if len(w.acked) >= streaks[w].from+10 {
				done++
			}
			w.mu.Unlock()
		}
		if done == len(tr.writers) {
			return true
		}
	}
	return false
}

// takeStall returns the longest stall of any client since the last call.
func (tr *traffic) takeStall() (longest time.Duration) {
	for _, w := range tr.writers {
		w.mu.Lock()
		longest, w.stall = max(longest, w.stall), 0
		w.mu.Unlock()
	}
	return longest
}

// audit ends the traffic, and counts the acknowledged writes that are not stored and that no watch saw.
func (tr *traffic) audit() (lost, missed int) {
	defer tr.stop()
	for _, w := range tr.writers {
		w.quit.Store(true)
	}
	for _, w := range tr.writers {
		w.mu.Lock()
		acked := w.acked
		w.mu.Unlock()
		stored := map[string]bool{}
		lab.Eventually(tr.t, patience, func() error {
			ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
			defer cancel()
			answer, err := w.client.Get(ctx, w.prefix, clientv3.WithPrefix(), clientv3.WithKeysOnly())
			if err != nil {
				return err
			}
			for _, kv := range answer.Kvs {
				stored[string(kv.Key)] = true
			}
			return nil
		})
		lost += absent(acked, stored)
		unseen := func() int { w.mu.Lock(); defer w.mu.Unlock(); return absent(acked, w.seen) }
		for deadline := time.Now().Add(20 * time.Second); unseen() > 0 && time.Now().Before(deadline); {
			time.Sleep(10 * time.Millisecond)
		}
		missed += unseen()
	}
	return lost, missed
}

func absent(keys []string, set map[string]bool) (n int) {
	for _, key := range keys {
		if !set[key] {
			n++
		}
	}
	return n
}
