package secrets

import (
	"strings"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/core/secret"
	"github.com/cordon/cordon/internal/stack/cloud/cloudtest"
)

var notFound = cloudtest.Refusal("ResourceNotFoundException")

func value(v string) cloudtest.Reply { return cloudtest.OK(`{"SecretString": "` + v + `"}`) }

func TestAValueIsCachedBrieflyAndItsAbsenceNever(t *testing.T) {
	s := New(cloudtest.Serve(t, notFound, notFound, value("old"), value("new")).Config, "p")
	now := time.Now()
	s.now = func() time.Time { return now }

	if _, err := s.Get(t.Context(), "KEY"); !is[*secret.MissingError](err) {
		t.Fatalf("Get = %v", err)
	}
	for _, want := range []string{"old", "old", "new"} {
		if got, err := s.Get(t.Context(), "KEY"); got != want {
			t.Errorf("Get = %q, %v; want %q", got, err, want)
		}
		now = now.Add(cacheTime / 2)
	}
}

func TestACachedToolSecretIsNoGuestSecret(t *testing.T) {
	service := cloudtest.Serve(t, value("card"), notFound)
	s := New(service.Config, "p")
	if _, err := s.Get(t.Context(), "KEY"); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"KEY", "../tool/KEY"} {
		if got, err := s.GetGuest(t.Context(), name); !is[*secret.MissingError](err) {
			t.Errorf("GetGuest(%q) = %q, %v", name, got, err)
		}
	}
	if !strings.Contains(service.Body(1), `"p/guest/KEY"`) {
		t.Errorf("asked for %s", service.Body(1))
	}
}

func TestAFailedPutDoesNotReviveARemovedValue(t *testing.T) {
	ok := cloudtest.OK("{}")
	service := cloudtest.Serve(t, cloudtest.OK(`{"DeletedDate": 1}`), ok, cloudtest.Refusal("EncryptionFailure"), ok)
	err := New(service.Config, "p").Put(t.Context(), "KEY", "hunter2", false)
	if err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("Put = %v", err)
	}
	if got, want := service.Operations(), "DescribeSecret RestoreSecret PutSecretValue DeleteSecret"; got != want {
		t.Errorf("sent %s, want %s", got, want)
	}
}
