package api

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/ibarp/coredns-ibarp/hw"
)

const (
	// Version changes only when an older client or server would misread a message. New fields do not change it.
	Version = 1
	// MaxRequestLen bounds a request's line, newline included.
	MaxRequestLen = 4096
)

// An Op is what a request asks for.
type Op string

// The operations, with the field of [Reply] that each fills.
const (
	OpStatus  Op = "status"  // Status
	OpCache   Op = "cache"   // Node, once for each
	OpFlush   Op = "flush"   // Flushed
	OpVerify  Op = "verify"  // Verdict, once for each path
	OpProbe   Op = "probe"   // Probe, once for each interface that is up
	OpHistory Op = "history" // Event, once for each
	OpPorts   Op = "ports"   // Port, once for each
	OpCables  Op = "cables"  // Cable, once for each adapter's port that the inventory has on a switch
	OpHosts   Op = "hosts"   // Host, once for each
	OpPools   Op = "pools"   // Pool, once for each
	OpSim     Op = "sim"     // none
	OpWatch   Op = "watch"   // Holding, then Event until the client hangs up
	OpPublish Op = "publish" // Holding, then nothing until the client hangs up
)

// A Request is the one message that a client sends.
type Request struct {
	Version int `json:"v"`
	Op      Op  `json:"op"`
	// Target narrows cache, flush and verify to one node.
	Target string `json:"target,omitempty"`
	// Since and Type narrow history.
	Since time.Time `json:"since,omitzero"`
	Type  EventType `json:"type,omitempty"`
	// Fault is what sim does, such as "pull", "node02" and "mlx5_0".
	Fault []string `json:"fault,omitempty"`
	// Service and Interface are what publish advertises, and where.
	Service   Service `json:"service,omitzero"`
	Interface string  `json:"interface,omitempty"`
}

// A Service is an application's port for rdma_cm, or its QPN and Q_Key.
type Service struct {
	Name string  `json:"name"`
	Port uint16  `json:"port,omitzero"`
	QPN  hw.QPN  `json:"qpn,omitzero"`
	QKey hw.QKey `json:"qkey,omitzero"`
}

// ReadRequest reads and checks a request, and never takes more than
// MaxRequestLen bytes from r. Its errors have the code BadRequest.
func ReadRequest(r io.Reader) (Request, error) {
	line, err := bufio.NewReaderSize(r, MaxRequestLen).ReadSlice('\n')
	switch {
	case errors.Is(err, bufio.ErrBufferFull):
		return Request{}, Errorf(BadRequest, "the request is longer than %d bytes", MaxRequestLen)
	case err != nil && !errors.Is(err, io.EOF):
		return Request{}, Errorf(BadRequest, "no whole request came: %v", err)
	}

	var req Request
	err = json.Unmarshal(line, &req)
	// A wrong version is reported before a decoding error, since it is the likely cause of one.
	versionWasRead := err == nil || req.Version != 0
	if versionWasRead && req.Version != Version {
		return Request{}, Errorf(BadRequest, "the request has version %d, and this server speaks version %d", req.Version, Version)
	}
	if err != nil {
		return Request{}, Errorf(BadRequest, "the request cannot be read: %v", err)
	}
	return req, nil
}
