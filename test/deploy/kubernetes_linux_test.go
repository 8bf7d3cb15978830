package deploy

import (
	"encoding/json"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/test/kit/testbin"
)

// An object has the fields that are compared here, of all the kinds in the manifests.
type object struct {
	Kind     string
	Metadata struct{ Name string }
	Data     map[string]string
	Spec     struct {
		Selector json.RawMessage
		Template struct {
			Metadata struct{ Labels map[string]string }
			Spec     pod
		}
	}
}

type pod struct {
	TerminationGracePeriodSeconds int
	Containers                    []struct {
		Args         []string
		VolumeMounts []volumeMount
	}
}

type volumeMount struct{ MountPath, SubPath string }

// apply has the API server validate a manifest, and returns its objects by their kinds.
func (c *cluster) apply(manifest string) (map[string]object, error) {
	out, err := c.kubectl(manifest, "apply", "--namespace=strict", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "--output=json", "--filename=-")
	if err != nil {
		return nil, err
	}
	var list struct{ Items []object }
	err = json.Unmarshal(out, &list)
	objects := map[string]object{}
	for _, item := range list.Items {
		objects[item.Kind] = item
	}
	return objects, err
}

func TestTheKubernetesManifests(t *testing.T) {
	c := newCluster(t)
	must(c.kubectl("", "create", "namespace", "strict"))
	must(c.kubectl("", "label", "namespace", "strict", "pod-security.kubernetes.io/warn=restricted"))
	server, cron := string(must(os.ReadFile("../../deploy/kubernetes/server.yaml"))), string(must(os.ReadFile("../../deploy/kubernetes/cron.yaml")))

	t.Run("a mistake would be noticed", func(t *testing.T) {
		for want, edit := range map[string][2]string{
			"unknown field": {"livenessProbe", "livelinessProbe"},
			"Invalid value": {"maxSurge: 1", "maxSurge: 0"},
			"PodSecurity":   {"runAsNonRoot: true", "runAsNonRoot: false"},
		} {
			if _, err := c.apply(strings.Replace(server, edit[0], edit[1], 1)); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s gave %v", edit[1], err)
			}
		}
	})

	t.Run("server", func(t *testing.T) {
		objects := applyWithTimeToStop(t, c, server)
		var service map[string]string
		var budget struct{ MatchLabels map[string]string }
		if json.Unmarshal(objects["Service"].Spec.Selector, &service) != nil || json.Unmarshal(objects["PodDisruptionBudget"].Spec.Selector, &budget) != nil {
			t.Fatal("the Service or the budget has no selector")
		}
		if labels := objects["Deployment"].Spec.Template.Metadata.Labels; !maps.Equal(service, labels) || !maps.Equal(budget.MatchLabels, labels) {
			t.Errorf("the pods have %v, but the Service selects %v and the budget %v", labels, service, budget)
		}
	})

	t.Run("cron", func(t *testing.T) {
		objects := applyWithTimeToStop(t, c, cron)
		container := objects["Deployment"].Spec.Template.Spec.Containers[0]
		group, file := container.Args[2], container.Args[3]
		if !slices.Contains(container.VolumeMounts, volumeMount{MountPath: path.Dir(file)}) {
			t.Errorf("edits would not reach %s through %v", file, container.VolumeMounts)
		}
		listed := testbin.Current(t).Run(t, 0, "cron", "check", group, c.write("crontab", objects["ConfigMap"].Data[path.Base(file)]))
		if strings.Contains(listed, "leasesvc:") {
			t.Errorf("the crontab's check said:\n%s", listed)
		}
	})
}

func applyWithTimeToStop(t *testing.T, c *cluster, manifest string) map[string]object {
	objects, err := c.apply(manifest)
	if err != nil {
		t.Fatal(err)
	}
	pod := objects["Deployment"].Spec.Template.Spec
	args := pod.Containers[0].Args
	wantKnownFlags(t, args)
	if allowed := time.Duration(pod.TerminationGracePeriodSeconds) * time.Second; allowed < timeToStop(t, args) {
		t.Errorf("the pod would be killed after %v", allowed)
	}
	return objects
}
