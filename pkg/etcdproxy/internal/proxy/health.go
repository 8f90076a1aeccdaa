package proxy

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/nodeprep/nodeprep/pkg/etcdproxy/internal/member"
)

// Silence alone never ejects a member: during an election, or on a starved node, all are silent.
// It takes a witness too, another member that answers a quorum read sent later. That proves that
// the cluster works, that this node can hear it, and that clients have somewhere better to go.

const (
	// busyTime is how long after its last byte a member still counts as carrying traffic.
	busyTime = time.Second
	// Patience grows to slowFactor times the slowest recent answer, up to maxPatience timeouts.
	slowFactor   = 3
	maxPatience  = 6
	peakHalfLife = 15 * time.Second
)

// health is what the probes have shown of a backend.
type health struct {
	probing    bool
	lastProbe  time.Time     // when the latest probe was sent
	doubted    time.Time     // when the first probe that is not answered yet was sent; zero if all are
	failures   int           // in a row
	witnessed  time.Time     // when a member that was asked after doubted answered; zero if none has
	grace      time.Duration // how long after that the answer may still come
	err        error         // of the latest probe that ended
	lastAnswer time.Time
	latency    time.Duration // of that answer
	ejected    bool
	ejections  int
	recovered  time.Time
}

func (h *health) well() bool { return !h.lastAnswer.IsZero() && h.err == nil && !h.ejected }

func (h *health) acquit() { h.doubted, h.witnessed, h.failures = time.Time{}, time.Time{}, 0 }

func (h *health) silence(now time.Time) time.Duration {
	if h.doubted.IsZero() {
		return 0
	}
	return now.Sub(h.doubted)
}

// peak is a maximum that fades.
type peak struct {
	value time.Duration
	at    time.Time
}

func (p peak) get(now time.Time) time.Duration {
	return time.Duration(float64(p.value) * math.Exp2(-now.Sub(p.at).Seconds()/peakHalfLife.Seconds()))
}

// noteDelay makes the pool more patient for a while. The lock must be held.
func (p *pool) noteDelay(delay time.Duration, now time.Time) {
	p.slowest = peak{value: max(p.slowest.get(now), min(delay, maxPatience*p.timeout/slowFactor)), at: now}
}

// patience is how long a member may be silent.
func (p *pool) patience(now time.Time) time.Duration {
	return max(p.timeout, slowFactor*p.slowest.get(now))
}

// oldest returns the backend, of those that pass and have no probe out, that was probed longest ago.
func (p *pool) oldest(pass func(*backend) bool) (found *backend) {
	for _, b := range p.backends {
		if !b.probing && pass(b) && (found == nil || b.lastProbe.Before(found.lastProbe)) {
			found = b
		}
	}
	return found
}

// urgent picks the backend for a tick of the fast lane, or nil: a witness if a member with
// connections is in doubt, else a member that carries traffic.
func (p *pool) urgent(now time.Time) *backend {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, b := range p.backends {
		if b.traffic.Swap(false) {
			b.lastTraffic = now
		}
	}
	for _, suspect := range p.backends {
		if len(suspect.links) == 0 || suspect.doubted.IsZero() {
			continue
		}
		if !suspect.witnessed.IsZero() {
			if !suspect.probing {
				return p.begin(suspect, now)
			}
			continue
		}
		fit := func(b *backend) bool { return b != suspect && p.excluded(b) == nil && b.unfit == nil }
		unasked := func(b *backend) bool { return fit(b) && b.well() && b.lastProbe.Before(suspect.doubted) }
		if b := cmp.Or(p.oldest(unasked), p.oldest(func(b *backend) bool { return b == suspect || fit(b) })); b != nil {
			return p.begin(b, now)
		}
	}
	return p.begin(p.oldest(func(b *backend) bool { return len(b.links) > 0 && now.Sub(b.lastTraffic) < busyTime }), now)
}

// routine picks the backend for a tick of the slow lane, or nil. With inUse it prefers one that
// has idle connections, such as a watch that would wait for ever on a member that is cut off.
func (p *pool) routine(inUse bool, now time.Time) *backend {
	p.mu.Lock()
	defer p.mu.Unlock()
	idle := p.oldest(func(b *backend) bool { return inUse && len(b.links) > 0 && now.Sub(b.lastTraffic) >= busyTime })
	return p.begin(cmp.Or(idle, p.oldest(func(*backend) bool { return true })), now)
}

// unprobed picks a backend that was never probed, or nil.
func (p *pool) unprobed(now time.Time) *backend {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.begin(p.oldest(func(b *backend) bool { return b.lastProbe.IsZero() }), now)
}

// takeListStale reports whether a member has failed since the last call, as a removed one does.
func (p *pool) takeListStale() (stale bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	stale, p.listStale = p.listStale, false
	return stale
}

// informant picks the member to ask for the member list, or nil: the last to show that it is up to date.
func (p *pool) informant() *backend {
	p.mu.Lock()
	defer p.mu.Unlock()
	well := slices.DeleteFunc(slices.Clone(p.backends), func(b *backend) bool { return !b.well() || p.foreign(b) })
	if len(well) == 0 {
		return nil
	}
	return slices.MaxFunc(well, func(a, b *backend) int { return a.lastAnswer.Compare(b.lastAnswer) })
}

func (p *pool) begin(b *backend, now time.Time) *backend {
	if b != nil {
		b.probing, b.lastProbe = true, now
		if b.doubted.IsZero() {
			b.doubted = now
		}
	}
	return b
}

// outcome is how a probe ended.
type outcome struct {
	member.Identity
	address string
	err     error
	unfit   error
}

// finish records the end of the backend's probe.
func (p *pool) finish(b *backend, o outcome, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer p.reconcile()
	b.probing = false
	took := now.Sub(b.lastProbe)
	switch {
	case errors.Is(o.err, member.ErrLeaderChanged):
		b.acquit()
		return
	case o.err != nil:
		if b.err == nil {
			p.log.Warn("probe failed", "member", b.url, "cause", o.err)
			p.listStale = true
		}
		b.err = o.err
		b.failures++
		return
	}
	// An answer that waited for an election or a recovery says nothing about the usual delay.
	if b.well() && b.Term == o.Term {
		p.noteDelay(took, now)
	}
	if (b.err != nil || b.ejected) && took < p.patience(now) {
		p.log.Info("member is healthy", "member", b.url)
		b.ejected, b.recovered = false, now
	}
	if o.unfit != nil && b.unfit == nil {
		p.log.Warn("member skipped", "member", b.url, "cause", o.unfit)
	}
	moved := b.Cluster != o.Cluster
	b.Identity, b.unfit = o.Identity, o.unfit
	b.err, b.lastAnswer, b.latency = nil, now, took
	b.acquit()
	if p.foreign(b) {
		p.followCluster(b.Cluster)
	} else if slices.Contains(p.seeds, b.url) {
		p.undecided = false
	}
	if moved && p.foreign(b) {
		p.log.Warn("member skipped", "member", b.url, "cause", p.excluded(b))
	}
	if b.unfit != nil || p.foreign(b) {
		b.address = "" // the name may lead to the right one by now
		return
	}
	if b.address = o.address; b.well() {
		p.testify(b, now)
	}
}

// testify makes a member that just answered the witness against those that were asked before it.
func (p *pool) testify(witness *backend, now time.Time) {
	for _, b := range p.backends {
		if !b.doubted.IsZero() && b.doubted.Before(witness.lastProbe) && b.witnessed.IsZero() && (!b.ejected || len(b.links) > 0) {
			// Members that waited for the same thing answer at about the same time.
			b.witnessed, b.grace = now, min(p.timeout/4+2*witness.latency, p.patience(now))
		}
	}
}

// verdictAt returns when the backend stands proven bad if no answer comes, or zero if that takes
// another probe.
func (p *pool) verdictAt(b *backend, now time.Time) time.Time {
	switch {
	case b.witnessed.IsZero():
		return time.Time{}
	case b.probing:
		return slices.MaxFunc([]time.Time{b.lastProbe.Add(p.patience(now)), b.witnessed.Add(b.grace)}, time.Time.Compare)
	case b.failures > 1 && b.lastProbe.After(b.witnessed):
		// One failure may be the fault of the probe's own connection, and one from before
		// the witness may be from an outage that has ended for all.
		return now
	}
	return time.Time{}
}

// judge ejects the members that are proven bad. It returns the links to close, and when to judge
// again if nothing happens before; zero for never. late is how far this call is behind its time.
func (p *pool) judge(now time.Time, late time.Duration) (doomed []*link, next time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// If this process stood still, answers may lie unread.
	p.noteDelay(late, now)
	stoodStill := late > p.timeout/6
	for _, b := range p.backends {
		if cause := p.excluded(b); cause != nil && len(b.links) > 0 {
			doomed = append(doomed, p.eject(b, cause)...)
		}
		due := p.verdictAt(b, now)
		if due.IsZero() {
			continue
		}
		if stoodStill && !due.After(now) {
			due = now.Add(p.timeout / 3)
		}
		if !due.After(now) {
			doomed = append(doomed, p.eject(b, cmp.Or(b.err, member.ErrNoQuorum))...)
		} else if next.IsZero() || due.Before(next) {
			next = due
		}
	}
	return doomed, next
}

func (p *pool) eject(b *backend, cause error) []*link {
	p.log.Warn("member ejected", "member", b.url, "cause", cause, "connections", len(b.links))
	b.ejected, b.witnessed = true, time.Time{}
	b.ejections++
	links := slices.Collect(maps.Keys(b.links))
	clear(b.links)
	return links
}
