package lease

import (
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/leasesvc/leasesvc/lease/rules"
)

// logChange writes one line if the write changed the holder.
func (s *Service) logChange(w *rules.Write) {
	r, log := w.Record, s.cfg.Logger
	if w.Claim == nil && len(w.History) == 0 || !log.Enabled(s.scope.Context, slog.LevelInfo) || strings.HasPrefix(r.Name, Reserved) {
		return
	}
	msg, attrs := "term ended", append(make([]slog.Attr, 0, 8), slog.String("lease", r.Name), slog.Int64("epoch", r.Epoch))
	if r.Holder != "" {
		msg, attrs = "term began", append(attrs, slog.String("holder", r.Holder))
		if r.Term.Key != "" {
			attrs = append(attrs, slog.String("key", r.Term.Key))
		}
		if len(w.History) > 0 {
			attrs = append(attrs, slog.String("previous_holder", r.Previous.Holder), slog.String("previous_outcome", string(r.Previous.Outcome)))
		}
	} else {
		attrs = append(attrs, slog.String("holder", r.Previous.Holder), slog.String("outcome", string(r.Previous.Outcome)))
	}
	// Straight to the handler: the logger would look up the caller each time.
	record := slog.NewRecord(time.Now(), slog.LevelInfo, msg, 0)
	record.AddAttrs(attrs...)
	_ = log.Handler().Handle(s.scope.Context, record)
}

// reportTrouble logs the kinds of trouble that no job's own next run will mend.
func (s *Service) reportTrouble(st rules.Status) {
	switch st.Trouble() {
	case rules.TroubleUnreadable:
		s.unreadableRows.Add(1)
		s.troubleLog.Report(fmt.Errorf("the row of %q cannot be read: unless a later release wrote it, repair it with 'leasesvc forget'", st.Name))
	case rules.TroubleFuture:
		s.troubleLog.Report(fmt.Errorf("the last tick or success of %q is dated in the future: check the database's clock, then run 'leasesvc recover'", st.Name))
	}
}
