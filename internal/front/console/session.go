package console

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/front/service"
)

// The cookie holds the API key itself, which every request checks again. So
// there is no session to store, and a revoked key stops working at once.
const (
	cookieName = "cordon_key"
	cookieLife = 12 * time.Hour
)

// consolePath is where a sign-in may lead. The only dot is that of a call such as t2c1.17.
var consolePath = regexp.MustCompile(`^/console(/[\w-]+(\.\d+)?)*(\?[\w=&%+-]*)?$`)

type signInView struct{ Next, Problem string }

func (c *console) showSignIn(v *visit) error {
	return c.render(v, http.StatusOK, page{Template: "sign-in", Title: "Sign in", Data: signInView{Next: v.URL.Query().Get("next")}})
}

func (c *console) signIn(v *visit) error {
	key, next := strings.TrimSpace(v.PostFormValue("key")), v.PostFormValue("next")
	if _, err := c.service.Authenticate(v.Context(), key); statusOf(err) == http.StatusUnauthorized {
		view := signInView{Next: next, Problem: "That key is unknown, or was revoked."}
		return c.render(v, http.StatusUnauthorized, page{Template: "sign-in", Title: "Sign in", Data: view})
	} else if err != nil {
		return err
	}
	c.setCookie(v, key, cookieLife)
	if !consolePath.MatchString(next) {
		next = "/console"
	}
	return v.redirect(next)
}

func (c *console) signOut(v *visit) error {
	c.setCookie(v, "", -time.Second)
	return v.redirect("/console/sign-in")
}

// setCookie names no path, so the browser takes the form's folder: the
// console's, under any prefix.
func (c *console) setCookie(v *visit, key string, life time.Duration) {
	http.SetCookie(v.w, &http.Cookie{ // Secure would lock out a console on plain loopback
		Name: cookieName, Value: base64.RawURLEncoding.EncodeToString([]byte(key)), MaxAge: int(life.Seconds()),
		HttpOnly: true, SameSite: http.SameSiteLaxMode,
		Secure: v.TLS != nil || strings.HasPrefix(c.base(v.Request), "https:") || strings.HasPrefix(v.Header.Get("Origin"), "https:"),
	})
}

// signedIn runs h as the holder of the cookie's key, or asks for one.
func (c *console) signedIn(h handler) handler {
	return func(v *visit) error {
		var key []byte
		if cookie, err := v.Cookie(cookieName); err == nil {
			key, _ = base64.RawURLEncoding.DecodeString(cookie.Value) // a damaged key is an unknown one
		}
		caller, err := c.service.Authenticate(v.Context(), string(key))
		switch {
		case statusOf(err) == http.StatusUnauthorized && v.Method == http.MethodPost:
			view := signInView{Problem: "You are not signed in, so nothing was done."}
			return c.render(v, http.StatusUnauthorized, page{Template: "sign-in", Title: "Sign in", Data: view})
		case statusOf(err) == http.StatusUnauthorized:
			return v.redirect("/console/sign-in?next=" + url.QueryEscape(v.URL.RequestURI()))
		case err != nil:
			return err
		}
		v.caller = caller
		v.caller.BaseURL = c.base(v.Request)
		return withForm(maxFormBytes, h)(v)
	}
}

func (c *console) home(v *visit) error {
	if v.caller.Has(service.RoleApprove) {
		return v.redirect("/console/approvals")
	}
	return v.redirect("/console/runs")
}
