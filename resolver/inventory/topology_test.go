package inventory

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ibarp/coredns-ibarp/hw"
)

const leafGUID hw.GUID = 0x0002c90200000100

// cablesOf gives each cable as the number of its port, and the end of the far port's GUID with that port's number.
func cablesOf(topology *Topology, guid hw.GUID) string {
	var cables []string
	for _, c := range topology.Cables(guid) {
		cables = append(cables, fmt.Sprintf("%d-%x/%d", c.Number, uint64(c.PeerGUID&0xfff), c.PeerNumber))
	}
	return strings.Join(cables, " ")
}

func TestEachFormOfADumpGivesTheSameSwitchesAndCables(t *testing.T) {
	for _, name := range []string{"ibnetdiscover", "ibnetdiscover-grouped", "ibnetdiscover-ports"} {
		inv, _ := load(t, sample(t, name))
		topology := inv.Topology()
		for lid, want := range map[hw.LID]Switch{
			1:  {Name: "leaf1", GUID: leafGUID, LID: 1},
			90: {Name: "gateway", GUID: 0x0002c90400000901, LID: 90, IsRouter: true},
		} {
			if got := topology.SwitchesWith(lid); len(got) != 1 || got[0] != want {
				t.Errorf("%s: LID %d is %+v, want %+v", name, lid, got, want)
			}
			if inv.ByName(want.Name) != nil || inv.ByPort(want.GUID) != nil {
				t.Errorf("%s: %s is a host", name, want.Name)
			}
		}
		if got := cablesOf(topology, leafGUID); got != "1-a01/1 2-a02/2 3-c01/1 4-c11/1 9-901/1 37-108/1" {
			t.Errorf("%s: the switch has the cables %s", name, got)
		}
		if got := cablesOf(topology, 0x0002c90300000a02); got != "2-100/2" {
			t.Errorf("%s: alder's second port has the cables %s", name, got)
		}
	}
}

func TestCablesBetweenSwitches(t *testing.T) {
	for _, text := range []string{
		`SW 1 19 0xa 4x EDR - SW 2 3 0xb ( 'leaf' - 'spine' )
		SW 2 3 0xb 4x EDR - SW 1 19 0xa ( 'spine' - 'leaf' )`,
		`Switch 36 "S-a" # "leaf" enhanced port 0 lid 1 lmc 0
		[19][ext 4] "S-b"[3][ext 7] # "spine" lid 2 4xEDR`,
	} {
		inv, _ := load(t, text)
		spine, _ := inv.Topology().Switch(0xb)
		if got := cablesOf(inv.Topology(), 0xb); got != "3-a/19" || spine.Name != "spine" || spine.LID != 2 {
			t.Errorf("%q gives %+v, with the cables %s", text, spine, got)
		}
	}
}

func TestTheFirstDumpWinsAPortOfASwitch(t *testing.T) {
	inv, _ := load(t, listed("alder HCA-1", 1, 1, 5), listed("birch HCA-1", 1, 2, 6))
	if got := cablesOf(inv.Topology(), 0xfff); got != "1-1/1" {
		t.Errorf("the switch has the cables %s", got)
	}
}

func TestAnAdaptersOwnGUIDsLeadToItsHost(t *testing.T) {
	inv, _ := load(t, sample(t, "ibnetdiscover"), `sysimgguid=0x99
		Ca 1 "H-10" # "elm HCA-1"
		[1](11) "S-f"[1] # lid 1 lmc 0 "leaf" lid 9
		sysimgguid=0x99
		Ca 1 "H-20" # "fir HCA-1"
		[1](21) "S-f"[2] # lid 2 lmc 0 "leaf" lid 9
		sysimgguid=0x33
		Ca 1 "H-30" # "oak HCA-1"
		[1](31) "S-f"[3] # lid 3 lmc 0 "leaf" lid 9`)
	for guid, want := range map[hw.GUID]hw.GUID{
		0x0002c90300000a00: 0x0002c90300000a01,
		0x20:               0x21,
		0x33:               0x31,
		0x99:               0, // Two hosts have it.
		leafGUID:           0,
	} {
		if got := inv.Topology().PortOfAdapter(guid); got != want {
			t.Errorf("%v leads to the port %v, want %v", guid, got, want)
		}
	}
}

func TestSwitchName(t *testing.T) {
	for description, want := range map[string]string{
		"MF0;copse-leaf1:MQM8700/U1":       "copse-leaf1",
		"MF0;core1:CS8500/L07/U1":          "core1/L07/U1",
		"SwitchIB   Mellanox Technologies": "SwitchIB Mellanox Technologies",
		"leaf1":                            "leaf1",
		strings.Repeat("x", 100):           strings.Repeat("x", 64),
	} {
		if got := SwitchName(description); got != want {
			t.Errorf("%q gives %q, want %q", description, got, want)
		}
	}
}

func TestANodeTakesNothingFromItsNeighboursInADump(t *testing.T) {
	inv, _ := load(t, `sysimgguid=0x99
		Ca 1 "H-10" # "elm HCA-1"
		[1](11) "S-f"[1] # lid 7 lmc 0
		Ca 1 "H-20" # "fir HCA-1"
		[1](21) "S-f"[2] # lid 8 lmc 0 "leaf" lid 9`)
	if got := inv.Topology().SwitchesWith(7); len(got) > 0 {
		t.Errorf("the line is cut short, and the switch has taken the host's LID: %+v", got)
	}
	if got := inv.Topology().PortOfAdapter(0x99); got != 0x11 {
		t.Errorf("the first adapter's system image leads to %v", got)
	}
}
