package fleet

import (
	"context"
	"encoding/json"
	"net/http"

	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// resource is a typed client for one kind of object. client-go's generated
// clients, and kubectl's drain with them, would take each binary past 35 MB.
type resource[T any] struct {
	client                    rest.Interface
	prefix, namespace, plural string
}

func (f *Fleet) nodes() resource[corev1.Node] {
	return resource[corev1.Node]{f.client, "/api/v1", "", "nodes"}
}

func (f *Fleet) pods(namespace string) resource[corev1.Pod] {
	return resource[corev1.Pod]{f.client, "/api/v1", namespace, "pods"}
}

func (f *Fleet) jobs() resource[batchv1.Job] {
	return resource[batchv1.Job]{f.client, "/apis/batch/v1", f.Namespace, "jobs"}
}

func (f *Fleet) leases(namespace string) resource[coordinationv1.Lease] {
	return resource[coordinationv1.Lease]{f.client, "/apis/coordination.k8s.io/v1", namespace, "leases"}
}

func (r resource[T]) request(method string) *rest.Request {
	return r.client.Verb(method).AbsPath(r.prefix).NamespaceIfScoped(r.namespace, r.namespace != "").Resource(r.plural)
}

func (r resource[T]) get(ctx context.Context, name string) (*T, error) {
	return do[T](ctx, r.request(http.MethodGet).Name(name), nil)
}

func (r resource[T]) create(ctx context.Context, object *T) (*T, error) {
	return do[T](ctx, r.request(http.MethodPost), object)
}

func (r resource[T]) update(ctx context.Context, name string, object *T) (*T, error) {
	return do[T](ctx, r.request(http.MethodPut).Name(name), object)
}

func (r resource[T]) patch(ctx context.Context, name, manager, patch string) (*T, error) {
	request := r.request(http.MethodPatch).SetHeader("Content-Type", string(types.MergePatchType))
	return do[T](ctx, request.Name(name).Param("fieldManager", manager).Body([]byte(patch)), nil)
}

func (r resource[T]) delete(ctx context.Context, name string, options metav1.DeleteOptions) error {
	_, err := do[struct{}](ctx, r.request(http.MethodDelete).Name(name), options)
	return err
}

// each goes through a list by pages, so that only one is in memory at a time.
func (r resource[T]) each(ctx context.Context, labelSelector, fieldSelector string, visit func(*T)) error {
	type list struct {
		Metadata metav1.ListMeta
		Items    []T
	}
	for next := ""; ; {
		page, err := do[list](ctx, r.request(http.MethodGet).Param("labelSelector", labelSelector).Param("fieldSelector", fieldSelector).
			Param("limit", "250").Param("continue", next), nil)
		if err != nil {
			return err
		}
		for i := range page.Items {
			visit(&page.Items[i])
		}
		if next = page.Metadata.Continue; next == "" {
			return nil
		}
	}
}

// watch passes on each later state of an object, until visit is done, the object is gone or the stream ends.
func (r resource[T]) watch(ctx context.Context, from metav1.ObjectMeta, visit func(*T) (done bool)) error {
	stream, err := r.request(http.MethodGet).Param("watch", "true").Param("resourceVersion", from.ResourceVersion).
		Param("fieldSelector", "metadata.name="+from.Name).Stream(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()
	for events := json.NewDecoder(stream); ; {
		var event struct {
			Type   string
			Object T
		}
		if events.Decode(&event) != nil || event.Type != "MODIFIED" || visit(&event.Object) {
			return nil
		}
	}
}

// do sends a request, with body unless that is nil. Its errors are those of apimachinery's api/errors.
func do[T any](ctx context.Context, request *rest.Request, body any) (*T, error) {
	if body != nil {
		data, err := json.Marshal(body)
		if err != nil {
			return nil, err
		}
		request.Body(data).SetHeader("Content-Type", "application/json")
	}
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	data, _ := result.Raw()
	answer := new(T)
	return answer, json.Unmarshal(data, answer)
}
