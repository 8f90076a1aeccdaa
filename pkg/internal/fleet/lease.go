package fleet

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// One Lease serves every plugin and every -n, so that no two rollouts overlap.
const (
	leaseNamespace = metav1.NamespaceSystem
	leaseName      = "nodeprep-rollout"
	leaseDuration  = 15 * time.Second
)

var errLeaseLost = errors.New("another rollout has taken over the Lease " + leaseNamespace + "/" + leaseName)

// lease is the right to change nodes. client-go's leader election would wait
// for a holder that lives, where we must name it and give up.
type lease struct {
	leases   resource[coordinationv1.Lease]
	holder   string
	duration time.Duration
	waiting  func(step string)

	mu   sync.Mutex
	held *coordinationv1.Lease
	stop func()
}

// acquire takes the Lease if it is free, or once it has been seen not to change
// for its whole duration: the holder's clock is not ours to trust.
func (l *lease) acquire(ctx context.Context) error {
	var first *coordinationv1.Lease
	var expiry time.Time
	for {
		current, err := l.leases.get(ctx, leaseName)
		if apierrors.IsNotFound(err) {
			current, err = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: leaseName, Namespace: leaseNamespace}}, nil
		}
		if err != nil {
			return fmt.Errorf("read the Lease %s/%s: %w", leaseNamespace, leaseName, err)
		}
		switch holder := holderOf(current); {
		case holder == "" || first != nil && current.ResourceVersion == first.ResourceVersion && time.Now().After(expiry):
			// Without a version, an update creates the Lease, and is invalid if someone was quicker.
			if err := l.write(ctx, current); err == nil {
				l.stop = every(l.duration/7, func(ctx context.Context) { _ = l.renew(ctx) }) // checked before each node
				return nil
			} else if !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) && !apierrors.IsInvalid(err) {
				return fmt.Errorf("take the Lease %s/%s: %w", leaseNamespace, leaseName, err)
			}
		case first == nil:
			first, expiry = current, time.Now().Add(l.duration)
			l.waiting(fmt.Sprintf("waiting up to %s to see whether this rollout is still under way: %s", l.duration, holder))
		case current.ResourceVersion != first.ResourceVersion:
			return fmt.Errorf("another rollout is under way: %s\nwait for its end; it holds the Lease %s/%s", holder, leaseNamespace, leaseName)
		}
		if pause(ctx, l.duration/30) != nil {
			return errInterrupted
		}
	}
}

func holderOf(lease *coordinationv1.Lease) string {
	if lease.Spec.HolderIdentity == nil {
		return ""
	}
	return *lease.Spec.HolderIdentity
}

// write updates even to create, since RBAC can limit that to one name.
func (l *lease) write(ctx context.Context, current *coordinationv1.Lease) error {
	next := current.DeepCopy()
	next.Spec.HolderIdentity, next.Spec.RenewTime = &l.holder, new(metav1.NowMicro())
	next.Spec.LeaseDurationSeconds = new(int32(max(l.duration/time.Second, 1)))
	next, err := l.leases.update(ctx, leaseName, next)
	if err == nil {
		l.held = next
	}
	return err
}

// renew returns nil only if the Lease is ours now.
func (l *lease) renew(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.write(ctx, l.held)
	if !apierrors.IsConflict(err) {
		return err
	}
	// The conflict may be with a renewal of our own whose answer was lost.
	current, err := l.leases.get(ctx, leaseName)
	if apierrors.IsNotFound(err) || err == nil && holderOf(current) != l.holder {
		return errLeaseLost
	} else if err != nil {
		return err
	}
	return l.write(ctx, current)
}

func (l *lease) release() {
	if l.stop == nil {
		return
	}
	l.stop()
	ctx, cancel := cleanup()
	defer cancel()
	if l.renew(ctx) == nil { // or else it expires
		_ = l.leases.delete(ctx, leaseName, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &l.held.ResourceVersion}})
	}
}
