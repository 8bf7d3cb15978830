package rules

// Get asks for a lease as it is.
type Get struct {
	// WithQueue adds the candidates, and the slots in use, to the answer.
	WithQueue bool
}

func (Get) apply(d *Draft) *Refusal {
	if !d.exists() {
		return d.refuse(NotFound, "No lease has this name. Acquiring it creates it.")
	}
	return nil
}

// Check asks whether a term still lasts, unrevoked.
type Check struct {
	Epoch int64
	// Holder, in place of Epoch, asks whether that holder leads.
	Holder string
}

func (c Check) apply(d *Draft) *Refusal {
	switch {
	case c.Holder != "" && (d.Holder != c.Holder || d.Term.unconfirmed):
		refusal := d.refuseLost(Unknown)
		refusal.Detail = "That holder does not lead."
		return refusal
	case c.Holder == "" && (!d.open() || d.Epoch != c.Epoch):
		return d.refuseLost(d.outcomeOf(c.Epoch))
	case d.Term.Revocation != "":
		return d.refuseLost(d.Term.Revocation)
	}
	return nil
}

// Recognise asks whether a secret is that of the current term, or a recent one.
type Recognise struct{ Secret string }

func (r Recognise) apply(d *Draft) *Refusal {
	if !d.exists() || d.Status().EpochOf(r.Secret) == 0 {
		return d.refuseLost(Unknown)
	}
	return nil
}

// EpochOf returns the epoch of the current or recent term with this secret, or 0.
func (s Status) EpochOf(secret string) int64 {
	proof := ProofOf(secret)
	if s.heldWith(proof, 0) {
		return s.Epoch
	}
	spent, _ := s.findSpent(proof)
	return spent.epoch
}

// ReleasedBy reports whether a recent term with this secret was ended by its holder.
func (s Status) ReleasedBy(secret string) bool {
	spent, _ := s.findSpent(ProofOf(secret))
	return spent.released
}
