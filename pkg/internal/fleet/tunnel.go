package fleet

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Grant lets a node's run use some Kubernetes resources. The client makes each
// request with its own credentials, which never leave it; the grants keep a node
// from borrowing them for anything else.
type Grant struct {
	// Group is empty for the core group.
	Group     string
	Resources []string
	// Write allows more than reading, in a run that writes.
	Write bool
}

// call is a request to the API server, and answer its response.
type call struct {
	Method      string `json:"method"`
	URI         string `json:"uri"`
	Accept      string `json:"accept,omitempty"`
	ContentType string `json:"contentType,omitempty"`
	Body        []byte `json:"body,omitempty"`
}

type answer struct {
	Status      int    `json:"status,omitempty"`
	ContentType string `json:"contentType,omitempty"`
	Body        []byte `json:"body,omitempty"`
	Error       string `json:"error,omitempty"`
}

// tunnel is a node's kubeconfig: it has no credentials, and hands each request to the client.
type tunnel struct {
	server string
	call   func(context.Context, call) (answer, error)
}

func (t tunnel) ClientConfig() (*rest.Config, error) {
	return &rest.Config{Host: t.server, Transport: t}, nil
}
func (tunnel) RawConfig() (clientcmdapi.Config, error) { return *clientcmdapi.NewConfig(), nil }
func (tunnel) Namespace() (string, bool, error)        { return metav1.NamespaceDefault, false, nil }
func (tunnel) ConfigAccess() clientcmd.ConfigAccess    { return &clientcmd.ClientConfigLoadingRules{} }

func (t tunnel) RoundTrip(r *http.Request) (*http.Response, error) {
	c := call{Method: r.Method, URI: r.URL.RequestURI(), Accept: r.Header.Get("Accept"), ContentType: r.Header.Get("Content-Type")}
	if r.Body != nil {
		defer r.Body.Close()
		var err error
		if c.Body, err = io.ReadAll(r.Body); err != nil {
			return nil, err
		}
	}
	a, err := t.call(r.Context(), c)
	if err != nil {
		return nil, fmt.Errorf("the client that began this run makes its requests, and did not answer: %w", err)
	} else if a.Error != "" {
		return nil, errors.New(a.Error)
	}
	return &http.Response{
		StatusCode: a.Status, Header: http.Header{"Content-Type": {a.ContentType}},
		Body: io.NopCloser(bytes.NewReader(a.Body)), ContentLength: int64(len(a.Body)), Request: r,
	}, nil
}

// Server returns the cluster's address, without any path or password.
func (f *Fleet) Server() string {
	base, _, err := rest.DefaultServerUrlFor(f.config)
	if err != nil {
		return f.config.Host
	}
	return base.Scheme + "://" + base.Host
}

// answer makes a node's request, if the grants cover it.
func (f *Fleet) answer(ctx context.Context, c call, writes bool) answer {
	uri, err := url.ParseRequestURI(c.URI)
	if err != nil || !granted(f.Grants, c.Method, uri, writes) {
		status := apierrors.NewForbidden(schema.GroupResource{}, "", fmt.Errorf("a node's run may not %s %s through the client", c.Method, c.URI)).Status()
		status.APIVersion, status.Kind = "v1", "Status"
		body, _ := json.Marshal(status)
		return answer{Status: http.StatusForbidden, ContentType: "application/json", Body: body}
	}
	a, err := f.forward(ctx, c, uri)
	if err != nil {
		return answer{Error: err.Error()}
	}
	return a
}

func (f *Fleet) forward(ctx context.Context, c call, uri *url.URL) (answer, error) {
	ctx, cancel := context.WithTimeout(ctx, f.Timeout)
	defer cancel()
	target, _, err := rest.DefaultServerUrlFor(f.config)
	if err != nil {
		return answer{}, err
	}
	target.Path, target.RawQuery = path.Join("/", target.Path, uri.Path), uri.RawQuery
	request, err := http.NewRequestWithContext(ctx, c.Method, target.String(), bytes.NewReader(c.Body))
	if err != nil {
		return answer{}, err
	}
	for name, value := range map[string]string{"Accept": c.Accept, "Content-Type": c.ContentType} {
		if value != "" {
			request.Header.Set(name, value)
		}
	}
	response, err := f.http.Do(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	const maxBody = maxMessageSize / 2 // it grows by a third on the wire
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBody+1))
	if len(body) > maxBody {
		err = fmt.Errorf("the answer to %s is larger than %d MB", uri.Path, maxBody>>20)
	}
	return answer{Status: response.StatusCode, ContentType: response.Header.Get("Content-Type"), Body: body}, err
}

// granted reads a path as the API server does. It allows no subresource: those hold exec and proxy.
func granted(grants []Grant, method string, uri *url.URL, writes bool) bool {
	if uri.Path != path.Clean(uri.Path) || uri.RawPath != "" {
		return false
	}
	var group string
	parts := strings.Split(strings.TrimPrefix(uri.Path, "/"), "/")
	switch {
	case len(parts) >= 2 && parts[0] == "api":
		parts = parts[2:]
	case len(parts) >= 3 && parts[0] == "apis":
		group, parts = parts[1], parts[3:]
	default:
		return false
	}
	if len(parts) >= 3 && parts[0] == "namespaces" {
		parts = parts[2:]
	}
	reads := method == http.MethodGet
	return len(parts) <= 2 && slices.ContainsFunc(grants, func(g Grant) bool {
		if len(parts) == 0 {
			return g.Group == group && reads // discovery
		}
		wholesale := method == http.MethodDelete && len(parts) == 1
		return g.Group == group && slices.Contains(g.Resources, parts[0]) && (reads || g.Write && writes && !wholesale)
	})
}
