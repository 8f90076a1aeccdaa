package cli

import (
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"
)

// kubeConfig is kubectl's choice of a cluster. cli-runtime's ConfigFlags is the same
// over the same loader, but links every API type of Kubernetes: a third of each binary.
type kubeConfig struct {
	path      string
	extras    []string
	overrides clientcmd.ConfigOverrides
}

func (k *kubeConfig) flags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("kubectl", pflag.ContinueOnError)
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	names.AuthOverrideFlags.Username.LongName, names.AuthOverrideFlags.Password.LongName = "", "" // API servers no longer take them
	clientcmd.BindOverrideFlags(&k.overrides, flags, names)
	flags.StringVar(&k.path, clientcmd.RecommendedConfigPathFlag, "", "Path to the kubeconfig file to use")
	flags.StringArrayVar(&k.extras, "as-user-extra", nil, "User extra to impersonate, as `KEY=VALUE`; this flag can be repeated")
	flags.String("cache-dir", "", "Accepted as by kubectl; nothing is cached")
	return flags
}

// loader reads the kubeconfig when it is first asked.
func (k *kubeConfig) loader() clientcmd.ClientConfig {
	rules, overrides := clientcmd.NewDefaultClientConfigLoadingRules(), k.overrides
	rules.ExplicitPath, rules.DefaultClientConfig = k.path, &clientcmd.DefaultClientConfig
	overrides.ClusterDefaults = clientcmd.ClusterDefaults
	overrides.AuthInfo.ImpersonateUserExtra = map[string][]string{}
	for _, extra := range k.extras {
		if key, value, ok := strings.Cut(extra, "="); ok {
			overrides.AuthInfo.ImpersonateUserExtra[key] = append(overrides.AuthInfo.ImpersonateUserExtra[key], value)
		}
	}
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &overrides)
}
