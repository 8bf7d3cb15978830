// Package deploy checks the files in deploy/ with the tools of systemd and Kubernetes.
package deploy
