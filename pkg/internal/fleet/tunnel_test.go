package fleet

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"
)

var testGrants = []Grant{
	{Group: "projectcalico.org", Resources: []string{"bgppeers"}, Write: true},
	{Resources: []string{"nodes", "pods"}},
}

func TestGranted(t *testing.T) {
	const never, inWrites, always = 0, 1, 2
	for request, want := range map[string]int{
		"GET /apis/projectcalico.org/v3":                   always,
		"GET /apis/projectcalico.org/v3/bgppeers?limit=5":  always,
		"GET /api/v1/namespaces/kube-system/pods/p":        always,
		"POST /apis/projectcalico.org/v3/bgppeers":         inWrites,
		"DELETE /apis/projectcalico.org/v3/bgppeers/tor":   inWrites,
		"DELETE /apis/projectcalico.org/v3/bgppeers":       never,
		"PATCH /api/v1/nodes/n1":                           never,
		"GET /apis/projectcalico.org/v3/ippools":           never,
		"GET /apis/apps/v1":                                never,
		"GET /api/v1/namespaces/pods/secrets":              never,
		"GET /api/v1/namespaces/pods":                      never,
		"GET /api/v1/namespaces/kube-system/pods/p/exec":   never,
		"GET /api/v1/nodes/n1/proxy":                       never,
		"GET /api/v1/nodes/../secrets":                     never,
		"GET /api/v1/nodes/n1%2Fproxy":                     never,
		"GET /apis//v1/nodes":                              never,
		"GET /metrics":                                     never,
		"POST /apis/projectcalico.org/v3":                  never,
		"PUT /apis/projectcalico.org/v3/bgppeers/a/status": never,
	} {
		method, text, _ := strings.Cut(request, " ")
		uri, err := url.ParseRequestURI(text)
		if err != nil {
			t.Fatal(err)
		}
		if read, write := granted(testGrants, method, uri, false), granted(testGrants, method, uri, true); read != (want == always) || write != (want != never) {
			t.Errorf("%s: granted to a read %t, to a write %t", request, read, write)
		}
	}
}

func TestTheClientAddsItsCredentialsAndPathPrefix(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.WriteHeader(http.StatusCreated)
		fmt.Fprintln(w, r.Method, r.URL, r.Header.Get("Authorization"), r.Header.Get("Content-Type"), string(body))
	}))
	defer server.Close()
	f, err := New(&rest.Config{Host: server.URL + "/clusters/c1", BearerToken: "token", Transport: server.Client().Transport}, Options{Grants: testGrants, Timeout: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	c := call{Method: http.MethodPost, URI: "/apis/projectcalico.org/v3/bgppeers?a=b", ContentType: "application/json", Body: []byte("{}")}
	want := "POST /clusters/c1/apis/projectcalico.org/v3/bgppeers?a=b Bearer token application/json {}\n"
	if got := f.answer(t.Context(), c, true); got.Status != http.StatusCreated || string(got.Body) != want {
		t.Errorf("got %d %s %s", got.Status, got.Body, got.Error)
	}
	if got := f.answer(t.Context(), c, false); got.Status != http.StatusForbidden {
		t.Errorf("a write in a reading run got %d %s", got.Status, got.Body)
	}
}
