package fleet

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// cordonManager marks our cordons in a node's managed fields. Unlike an annotation,
// the mark goes when someone uncordons the node, so a later cordon of theirs is safe.
const cordonManager = "nodeprep-drain"

func cordonedByUs(node *corev1.Node) bool {
	return node.Spec.Unschedulable && slices.ContainsFunc(node.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == cordonManager && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:unschedulable"`))
	})
}

// drain cordons a node and evicts its pods, by the rules of `kubectl drain --ignore-daemonsets`.
func (f *Fleet) drain(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, f.Timeout)
	defer cancel()
	f.Progress(name, "cordon and drain")
	// To a node that is cordoned already this changes nothing, so the cordon stays its owner's.
	if _, err := f.nodes().patch(ctx, name, cordonManager, `{"spec":{"unschedulable":true}}`); err != nil {
		return fmt.Errorf("cordon the node: %w", err)
	}
	var pods []*corev1.Pod
	var precious []string
	err := f.pods(metav1.NamespaceAll).each(ctx, managedBy+"!=nodeprep", "spec.nodeName="+name, func(pod *corev1.Pod) {
		if evict, loss := drainable(pod); loss != "" {
			precious = append(precious, podName(pod)+" ("+loss+")")
		} else if evict {
			pods = append(pods, pod)
		}
	})
	if err != nil {
		return fmt.Errorf("list the node's pods: %w", err)
	}
	if len(precious) > 0 {
		return fmt.Errorf("a drain would lose %s\nif that is fine, run `kubectl drain %s --ignore-daemonsets --force --delete-emptydir-data` first", SomeOf(precious), name)
	}
	return f.evict(ctx, name, pods)
}

// drainable reports whether a drain takes a pod off its node, or what that would lose for good.
func drainable(pod *corev1.Pod) (evict bool, loss string) {
	controller := metav1.GetControllerOf(pod)
	_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
	switch {
	case static, controller != nil && controller.Kind == "DaemonSet", pod.Status.Phase == corev1.PodSucceeded, pod.Status.Phase == corev1.PodFailed:
		return false, ""
	case controller == nil:
		return false, "no controller would replace it"
	case slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil }):
		return false, "it has data in an emptyDir"
	}
	return true, ""
}

// evict returns once the pods are gone. It asks again for those that a disruption budget holds back.
func (f *Fleet) evict(ctx context.Context, node string, pods []*corev1.Pod) error {
	held := map[*corev1.Pod]error{}
	for {
		pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool {
			api := f.pods(pod.Namespace)
			now, err := api.get(ctx, pod.Name)
			if apierrors.IsNotFound(err) || err == nil && now.UID != pod.UID {
				return true
			}
			if err == nil && now.DeletionTimestamp == nil {
				if _, asked := held[pod]; !asked {
					f.Progress(node, "evict "+podName(pod))
				}
				// client-go would sit out the Retry-After of a budget's refusal, and then lose its reason.
				_, err = do[struct{}](ctx, api.request(http.MethodPost).Name(pod.Name).SubResource("eviction").MaxRetries(0), policyv1.Eviction{
					ObjectMeta:    metav1.ObjectMeta{Name: pod.Name, Namespace: pod.Namespace},
					DeleteOptions: metav1.NewPreconditionDeleteOptions(string(pod.UID)),
				})
			}
			if ctx.Err() == nil {
				held[pod] = err
			}
			return false
		})
		if len(pods) == 0 {
			return nil
		}
		if pause(ctx, time.Second) != nil {
			var left []string
			for _, pod := range pods {
				left = append(left, podName(pod)+": "+whyHeld(held[pod]))
			}
			return fmt.Errorf("the drain did not end within --timeout\n    %s\nmend that, or give a longer --timeout", strings.Join(left, "\n    "))
		}
	}
}

func whyHeld(err error) string {
	if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
		return "its PodDisruptionBudget forbids the eviction: " + cause.Message
	} else if err != nil {
		return err.Error()
	}
	return "it is still shutting down"
}

func podName(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

// uncordon lifts a cordon of this run's, or of one that was cut short.
func (f *Fleet) uncordon(name string) error {
	ctx, cancel := cleanup()
	defer cancel()
	node, err := f.nodes().get(ctx, name)
	if err == nil && cordonedByUs(node) {
		f.Progress(name, "uncordon")
		_, err = f.nodes().patch(ctx, name, cordonManager, `{"spec":{"unschedulable":null}}`)
	}
	if err != nil {
		return fmt.Errorf("the node may still be cordoned: %w\nrun `kubectl uncordon %s`", err, name)
	}
	return nil
}
