package query

import (
	"context"
	"fmt"
	"testing"

	"github.com/ibarp/coredns-ibarp/hw"
)

func TestClassify(t *testing.T) {
	for err, want := range map[error]*Error{
		ErrNotFound:                       ErrNotFound,
		fmt.Errorf("on ib0: %w", ErrBusy): ErrBusy,
		hw.ErrNoPath:                      ErrNoPath,
		hw.ErrSADeclined:                  ErrSASilent,
		fmt.Errorf("mlx5_0: %w", hw.ErrNoSAAccess): ErrNoSAAccess,
		context.Canceled: ErrCutShort,
	} {
		if got := Classify(err); got != want || IsAbsent(err) != want.Absent {
			t.Errorf("%q counts as %s, want %s", err, got.Label, want.Label)
		}
	}
}

func TestNoTroubleCountsAsAbsence(t *testing.T) {
	for _, trouble := range Troubles {
		if IsAbsent(trouble) {
			t.Errorf("%q counts as absence", trouble)
		}
	}
}
