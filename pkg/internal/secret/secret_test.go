package secret

import "testing"

func TestMask(t *testing.T) {
	for text, want := range map[string]string{
		"HTTP_PROXY=http://bob:p%40ss@proxy:3128":              "HTTP_PROXY=http://bob:*****@proxy:3128",
		`"http://bob:a@b/c@proxy"`:                             `"http://bob:*****@proxy"`,
		"https://a:1,https://u:pw@b:2":                         "https://a:1,https://u:*****@b:2",
		"https://t0k3n@git.example.com":                        "https://*****@git.example.com",
		"https_proxy=bob:pw@proxy:3128":                        "https_proxy=bob:*****@proxy:3128",
		"+ETCD_PASSWORD=two words\r\n OTHER=1":                 "+ETCD_PASSWORD=*****\r\n OTHER=1",
		`  password = "a \" b"`:                                `  password = "*****"`,
		`{"splunk-token": "abc", "tag": "x"}`:                  `{"splunk-token": "*****", "tag": "x"}`,
		`Environment="DB_PASS=a b" "A=b"`:                      `Environment="DB_PASS=*****" "A=b"`,
		"dockerd --log-opt=splunk-token=abc --debug":           "dockerd --log-opt=splunk-token=***** --debug",
		"-----BEGIN EC PRIVATE KEY-----\nabc\n-----END EC KEY": "-----BEGIN EC PRIVATE KEY-----*****-----END EC KEY",
	} {
		if got := Mask(text); got != want {
			t.Errorf("Mask(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestMaskLeavesWhatIsNoSecret(t *testing.T) {
	for _, text := range []string{
		"https://registry:5000/app@sha256:abc", "ETCD_KEY_FILE=/etc/ssl/key.pem", "--tls-key=/etc/key.pem",
		"ETCD_CLIENT_CERT_AUTH=true", "--password-secret=bgp/key", "getty@tty1.service", "KillMode=process",
	} {
		if got := Mask(text); got != text {
			t.Errorf("Mask(%q) = %q", text, got)
		}
	}
}
