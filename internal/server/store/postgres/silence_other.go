//go:build !linux

package postgres

import "net"

func limitUnacknowledged(*net.TCPConn) {}
