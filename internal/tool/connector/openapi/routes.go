package openapi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/tool/connector"
	"github.com/cordon/cordon/internal/tool/outbound"
)

// routes returns the chosen operations' routes, and those others that a call
// of one might be taken for.
func (d *document) routes(chosen []operation) (connector.Routes, error) {
	// A document that was trimmed before knows of paths that it no longer has.
	var earlier connector.Routes
	if err := json.Unmarshal(outbound.EncodeJSON(d.root[connector.RoutesKey]), &earlier); err != nil {
		return earlier, fmt.Errorf("%s cannot be read (%w): import the original document", connector.RoutesKey, err)
	}
	routes := connector.Routes{Bases: basesOf(d.root)}
	var others []connector.Route
	listed := map[string]bool{}
	for _, op := range d.operations {
		r := connector.Route{Method: strings.ToUpper(op.method), Path: op.path, Bases: basesOf(op.fields, op.item), Slashes: d.slashes(op)}
		listed[op.path] = true
		if slices.ContainsFunc(chosen, func(c operation) bool { return c.id == op.id }) {
			r.ID = op.id
			routes.List = append(routes.List, r)
		} else {
			others = append(others, r)
		}
	}
	// A path that cannot be read, or has no method that is known here, is still served.
	for _, path := range slices.Sorted(maps.Keys(asObject(d.root["paths"]))) {
		if !listed[path] && !strings.HasPrefix(path, "x-") {
			others = append(others, connector.Route{Path: "/" + strings.TrimPrefix(path, "/")})
		}
	}
	for _, r := range earlier.List {
		r.ID = ""
		others = append(others, r)
	}
	// Of two entries for one route, the first is the document's own.
	routes.List = append(routes.List, routes.Colliding(others)...)
	order := func(a, b connector.Route) int {
		return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Method, b.Method))
	}
	slices.SortStableFunc(routes.List, order)
	routes.List = slices.CompactFunc(routes.List, func(a, b connector.Route) bool { return order(a, b) == 0 })
	return routes, nil
}

// slashes names the parameters in an operation's path that may hold slashes.
func (d *document) slashes(op operation) (names []string) {
	for _, value := range slices.Concat(asList(op.item["parameters"]), asList(op.fields["parameters"])) {
		if p, _ := d.follow(value); p["in"] == connector.InPath && takesSlashes(p) {
			names = append(names, outbound.Text(p["name"]))
		}
	}
	return names
}

var origin = regexp.MustCompile(`^([^/]*:)?//[^/]*`)

// basesOf returns the paths of the servers that the first of these lists. Their
// hosts are left out, since two names may be one server.
func basesOf(holders ...object) (bases []string) {
	for _, holder := range holders {
		for _, server := range asList(holder["servers"]) {
			path, _, _ := strings.Cut(origin.ReplaceAllString(serverURL(asObject(server)), ""), "?")
			bases = append(bases, strings.TrimSuffix(path, "/"))
		}
		if len(bases) > 0 {
			break
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(bases)))
}
