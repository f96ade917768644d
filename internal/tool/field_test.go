package tool

import "testing"

func TestSameField(t *testing.T) {
	for other, names := range map[string]map[string]bool{
		"storeId": {
			"STOREID": true, "store_id": true, "store-id": true, "store.id": true, " storeId": true, "ſtoreId": true,
			"storeId[]": true, "storeId.x": true, "[storeId]": true, "store.id[0]": true,
			"store": false, "storeIds": false, "_storeId": false, "x[storeId]": false,
		},
		"filter[store]": {
			"filter": true, "filter[store][ne]": true, "Filter[STORE]": true, "filter.store.ne": true, "filter[0][store]": true,
			"filter[status]": false, "filter.status": false, "filter[0][status]": false, "0": false, "": false,
		},
		"filter.store":    {"filter": true, "filter[store][0]": true, "filter[][store]": true, "filter[status]": false},
		"items[0][price]": {"items[][price]": true, "items[00][price]": true, "items.price": true, "items[1][price]": false},
		"_method":         {"_METHOD": true, ".method": true, " _method": true, "_method[]": true, "method": false, "payment_method": false},
	} {
		for name, want := range names {
			if SameField(name, other) != want {
				t.Errorf("SameField(%q, %q) is %v", name, other, !want)
			}
		}
	}
}
