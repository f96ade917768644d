package loop

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/cordon/cordon/internal/base/text"
	"github.com/cordon/cordon/internal/core/run"
	"github.com/cordon/cordon/internal/core/secret"
	"github.com/cordon/cordon/internal/tool"
)

// A script's artifact is its result or, if it has none, what it printed.
const codeField, printedField = "result", "stdout"

const plainText = "text/plain; charset=utf-8"

// maxDepth is the deepest body that is treated as JSON, and not as text.
const maxDepth = 500

// formOf goes by the bytes, since many servers label JSON as something else.
// Only a script's text is taken at its word: a string there stays a string.
func formOf(a *tool.Artifact, field string) run.Form {
	if a.Binary || !utf8.Valid(a.Data) {
		return run.BytesForm
	}
	looksLikeJSON := field != codeField && field != printedField && tool.StartsAsJSON(a.Data)
	if _, depth := text.MeasureJSON(a.Data); (looksLikeJSON || tool.IsJSON(a.MediaType)) && depth <= maxDepth && (a.ValidJSON || json.Valid(a.Data)) {
		return run.JSONForm
	}
	return run.TextForm
}

// scrub removes secrets from all that will be stored or shown. The session is
// neither shown nor usable once scrubbed, so it stays as it is.
func scrub(o tool.Outcome, vault *secret.Vault) tool.Outcome {
	clean := func(a tool.Artifact, field string) tool.Artifact {
		if formOf(&a, field) == run.JSONForm {
			scrubbed := vault.ScrubJSON(a.Data)
			a.Data, a.ValidJSON = scrubbed, bytes.Equal(scrubbed, a.Data)
		} else {
			a.Data, a.ValidJSON = vault.Scrub(a.Data), false
		}
		a.MediaType = vault.ScrubString(a.MediaType)
		return a
	}
	o.Reason = vault.ScrubString(o.Reason)
	for i, hop := range o.Redirects {
		o.Redirects[i] = vault.ScrubString(hop)
	}
	if o.Result != nil {
		o.Result = vault.ScrubJSON(o.Result)
	}
	if o.Artifact != nil {
		o.Artifact = new(clean(*o.Artifact, o.ArtifactField))
	}
	for i, a := range o.Attachments {
		o.Attachments[i] = clean(a, "")
	}
	return o
}

// keep stores the large parts of an outcome, and abridges it for the record.
func (s *sender) keep(ctx context.Context, o tool.Outcome) (kept run.Receipt, err error) {
	const maxAddresses, maxAttachments = 32, 16
	o.Attachments = o.Attachments[:min(len(o.Attachments), maxAttachments)]
	kept = run.Receipt{Status: run.CallUnknown, Reason: o.Reason}
	switch o.Status {
	case tool.Succeeded, tool.Failed, tool.Denied:
		kept.Status = run.CallStatus(o.Status)
	}
	result := &kept.Result
	result.Addresses, result.Redirects = o.Addresses[:min(len(o.Addresses), maxAddresses)], o.Redirects
	if o.Session != nil {
		if kept.Session, err = s.Ledger.SaveValue(ctx, s.head.ID, o.Session, run.BytesForm); err != nil {
			return kept, err
		}
	}
	for _, a := range o.Attachments {
		value, err := s.Ledger.SaveValue(ctx, s.head.ID, a.Data, run.BytesForm)
		if err != nil {
			return kept, err
		}
		result.Attachments = append(result.Attachments, run.Artifact{Value: value, MediaType: a.MediaType, Form: run.BytesForm})
	}
	for _, f := range o.Files {
		file, err := s.Ledger.SaveFile(ctx, s.head.ID, f.Name, f.Data)
		if result.Files = append(result.Files, file); err != nil {
			return kept, err
		}
	}
	return kept, s.keepMembers(ctx, o, result)
}

// withinQuota drops a result that the run has no room for. A write keeps its
// status, since it has taken effect all the same.
func (s *sender) withinQuota(harmless bool, o tool.Outcome) tool.Outcome {
	size := len(o.Result)
	for _, a := range o.Attachments {
		size += len(a.Data)
	}
	for _, f := range o.Files {
		size += len(f.Data)
	}
	if o.Artifact != nil {
		size += len(o.Artifact.Data)
	}
	if problem := s.head.CheckRoom(size, int(s.kept.Add(int64(size)))-size); problem != nil {
		s.kept.Add(-int64(size))
		o.Result, o.Artifact, o.Attachments, o.Files = json.RawMessage("{}"), nil, nil, nil
		if o.Reason = strings.TrimSpace("The result was not kept: " + problem.Error() + ". " + o.Reason); harmless {
			o.Status = tool.Failed
		}
	}
	return o
}

// keepMembers stores each member that the model sees only a sample of, so that code can read it.
func (s *sender) keepMembers(ctx context.Context, o tool.Outcome, result *run.Result) (err error) {
	var members map[string]json.RawMessage
	if json.Unmarshal(o.Result, &members) != nil || members == nil {
		return nil //nolint:nilerr // no server answered
	}
	save := func(field, mediaType string, data []byte, form run.Form) (run.Artifact, error) {
		delete(members, field)
		value, err := s.Ledger.SaveArtifact(ctx, s.head.ID, data, form)
		return run.Artifact{Value: value, MediaType: mediaType, Field: field, Form: form}, err
	}
	if a := o.Artifact; a != nil {
		saved, err := save(o.ArtifactField, a.MediaType, a.Data, formOf(a, o.ArtifactField))
		if result.Artifact = &saved; err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		data, mediaType, form := []byte(members[name]), "application/json", run.JSONForm
		if asText := ""; data[0] == '"' && json.Unmarshal(data, &asText) == nil {
			data, mediaType, form = []byte(asText), plainText, run.TextForm
		}
		if run.NewValue(data, form).Abridged(form) {
			saved, err := save(name, mediaType, data, form)
			if result.Large = append(result.Large, saved); err != nil {
				return err
			}
		}
	}
	result.Shown = run.JSON(members)
	result.Envelope, err = s.Ledger.SaveValue(ctx, s.head.ID, result.Shown, run.BytesForm)
	for _, a := range result.Members() {
		result.Shown = run.WithMember(result.Shown, a.Field, a.Show(a.Form))
	}
	return err
}
