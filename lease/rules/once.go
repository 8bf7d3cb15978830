package rules

// MaxResult bounds the bytes of a result.
const MaxResult = 16 << 10

// onceState is what a name remembers of its use with Once.
type onceState struct {
	// used is set while the latest term was granted with Once.
	used        bool
	fingerprint string
	// result is nil unless the term that made the name Done left one.
	result *string
}

// Once reports whether the term was granted with Once.
func (t Term) Once() bool { return t.once }

// Fingerprint is the first that an acquire with Once has given.
func (r *Record) Fingerprint() string { return r.once.fingerprint }

// Result is for a Done refusal alone. It is nil if there is none.
func (r *Record) Result() *string { return r.once.result }

// refuseDone keeps a name that has been run once from running again, and from being used for another request.
func (a *Acquire) refuseDone(d *Draft) *Refusal {
	switch first := d.once.fingerprint; {
	case first != "" && a.Fingerprint != "" && a.Fingerprint != first:
		refusal := &Refusal{Code: Conflict, Detail: "This name was first used with another fingerprint, so this is another request. Give it an id of its own."}
		return refusal.because(CauseFingerprint)
	case !d.Done:
		return nil
	case a.Once:
		return d.refuse(Done, "This has been done. Skip it, and use its result.")
	}
	r := d.refuse(Held, "The lease was for one use, and that has been done. No term begins while it is retained.").because(CauseDone)
	r.RetryAfter = max(d.retainedUntil().Sub(d.now), 0)
	return r
}

// refuseSilence keeps a release in a handler's cleanup from passing for a success, which would be final.
func (r *Release) refuseSilence(d *Draft) *Refusal {
	if !d.Term.once || r.ExitCode != NoExitCode || r.Unstarted {
		return nil
	}
	return &Refusal{Code: Unexplained, Detail: "A term with once must say how it ended. Send exit_code=0 or a result if the work succeeded, " +
		"another exit_code if it failed, or unstarted=true."}
}

// takeLateResult makes a name Done whose term expired under work that succeeded. Nobody
// has done it since or is doing it now, so refusing the result would only repeat the work.
func (r *Release) takeLateResult(d *Draft, term spentSecret) bool {
	if r.Result == nil || term.outcome != Expired || !d.once.used || d.open() || d.Hidden {
		return false
	}
	if d.Done { // perhaps by this request's first try
		if d.once.result == nil || *d.once.result != *r.Result {
			return false
		}
		d.requireCommit()
		return true
	}
	d.requireCommit()
	d.Done, d.once.result, d.LastSuccessAt = true, r.Result, d.now
	return true
}
