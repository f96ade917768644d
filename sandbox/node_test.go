package sandbox

import "testing"

// Each result here is what Node 20 gives, with a plain space before AM and PM.

func TestJavaScriptBuffer(t *testing.T) {
	for _, c := range [][2]string{
		{
			`["base64", "base64url", "hex", "latin1", "ascii"].map((e) => Buffer.from("é?>~").toString(e))`,
			`["w6k/Pn4=","w6k_Pn4","c3a93f3e7e","Ã©?>~","C)?>~"]`,
		},
		{
			`["w6k_Pn4", "w6k/\nPn4=", "w6k=w6k=", "w"].map((s) => Buffer.from(s, "base64").toString())`,
			`["é?>~","é?>~","é",""]`,
		},
		{
			`["c3a9", "c3A9f", "c3zz"].map((s) => Buffer.from(s, "hex").toString())`,
			`["é","é","�"]`,
		},
		{
			`[Buffer.from("é€", "latin1"), Buffer.from("é€", "utf16le"), Buffer.from([1, 257])]`,
			`[{"type":"Buffer","data":[233,172]},{"type":"Buffer","data":[233,0,172,32]},{"type":"Buffer","data":[1,1]}]`,
		},
		{
			`Buffer.concat([Buffer.from("a"), new Uint8Array([98]), Buffer.alloc(3, "xy")]).toString("utf8", 1, 4)`,
			`"bxy"`,
		},
		{
			`[Buffer.byteLength("€"), Buffer.isBuffer(Buffer.from("a").slice(1)), Buffer.isBuffer(new Uint8Array())]`,
			`[3,true,false]`,
		},
		{
			`const b = Buffer.from("abcabc"); b.slice(1).write("é"); [String(b), b.indexOf("bc"), b.lastIndexOf("a"), b.includes("x")]`,
			`["aéabc",4,3,false]`,
		},
		{
			`const b = Buffer.alloc(6); b.writeUInt16BE(258, b.writeInt32LE(-2)); [b.toString("hex"), b.readUInt32BE(2)]`,
			`["feffffff0102",4294902018]`,
		},
		{
			`["b", "ab", "a", ""].map((s) => Buffer.from(s)).sort(Buffer.compare).map(String)`,
			`["","a","ab","b"]`,
		},
		{
			`require("node:buffer").Buffer.from(JSON.parse(JSON.stringify(Buffer.from("a")))).equals(Buffer.from("a"))`,
			`true`,
		},
	} {
		wantResult(t, js(c[0]), c[1])
	}
}

func TestJavaScriptHashes(t *testing.T) {
	for _, c := range [][2]string{
		{
			`["md5", "sha1", "sha256", "sha384", "sha512"].map((h) => require("crypto").createHash(h).update("é").update("00", "hex").digest("hex").slice(-8))`,
			`["f9aca39a","a1af8bc4","4c6c8bbd","a3999336","b5d8a891"]`,
		},
		{
			`const crypto = require("node:crypto"); crypto.createHash("SHA256").digest("base64")`,
			`"47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU="`,
		},
		{
			`[0, 64, 65].map((n) => require("crypto").createHmac("sha256", "k".repeat(n)).update("a").digest("hex").slice(0, 8))`,
			`["9615a95d","555e931a","6ba0e27d"]`,
		},
		{
			`[128, 129].map((n) => require("crypto").createHmac("sha512", Buffer.alloc(n, 1)).digest().toString("hex", 60))`,
			`["ff49d9e8","15bbf246"]`,
		},
		{
			`Buffer.from(await crypto.subtle.digest("SHA-256", new TextEncoder().encode("abc"))).toString("hex")`,
			`"ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"`,
		},
		{
			`const { subtle } = crypto, data = Buffer.from("a");
			const key = await subtle.importKey("raw", data, { name: "HMAC", hash: { name: "SHA-256" } }, false, ["sign", "verify"]);
			const mac = await subtle.sign("HMAC", key, data);
			[new Uint8Array(mac)[0], await subtle.verify("HMAC", key, mac, data), await subtle.verify("HMAC", key, mac.slice(0, 31), data)]`,
			`[62,true,false]`,
		},
	} {
		wantResult(t, js(c[0]), c[1])
	}
}

func TestJavaScriptTimeZones(t *testing.T) {
	for _, c := range [][2]string{
		{
			`["en-US", "en-GB", "en-CA", "sv-SE"].map((l) => new Date(1e12).toLocaleString(l, { timeZone: "asia/kathmandu" }))`,
			`["9/9/2001, 7:31:40 AM","09/09/2001, 07:31:40","2001-09-09, 7:31:40 a.m.","2001-09-09 07:31:40"]`,
		},
		{
			`["2021-03-14T06:59:59Z", "2021-03-14T07:00Z", "2050-11-06T05:59:59Z", "2050-11-06T06:00Z"]
			.map((t) => new Date(t).toLocaleTimeString("en-US", { timeZone: "US/Eastern", timeZoneName: "short" }))`,
			`["1:59:59 AM EST","3:00:00 AM EDT","1:59:59 AM EDT","1:00:00 AM EST"]`,
		},
		{
			`["Australia/Lord_Howe", "Europe/Dublin", "Europe/London", "UTC"]
			.map((timeZone) => new Date("2060-07-01").toLocaleTimeString("en", { timeZone, timeStyle: "full" }))`,
			`["10:30:00 AM Lord Howe Standard Time","1:00:00 AM Irish Standard Time","1:00:00 AM British Summer Time","12:00:00 AM Coordinated Universal Time"]`,
		},
		{
			`["full", "long", "medium", "short"].map((s) => new Intl.DateTimeFormat("en", { timeZone: "Asia/Tokyo", dateStyle: s, timeStyle: s }).format(0))`,
			`["Thursday, January 1, 1970 at 9:00:00 AM Japan Standard Time","January 1, 1970 at 9:00:00 AM GMT+9","Jan 1, 1970, 9:00:00 AM","1/1/70, 9:00 AM"]`,
		},
		{
			`Intl.DateTimeFormat("en", { timeZone: "America/St_Johns", weekday: "short", hour: "2-digit", minute: "2-digit", hourCycle: "h23", timeZoneName: "longOffset" }).formatToParts(0)`,
			`[{"type":"weekday","value":"Wed"},{"type":"literal","value":", "},{"type":"hour","value":"20"},{"type":"literal","value":":"},{"type":"minute","value":"30"},{"type":"literal","value":" "},{"type":"timeZoneName","value":"GMT-03:30"}]`,
		},
		{
			`new Date(0).toLocaleDateString(undefined, { timeZone: "America/Los_Angeles", month: "short", day: "2-digit" })`,
			`"Dec 31"`,
		},
		{
			`[new Date(NaN).toLocaleDateString(), new Intl.NumberFormat("en-US").format(1234), ["b", "A"].sort(new Intl.Collator().compare)]`,
			`["Invalid Date","1,234",["A","b"]]`,
		},
	} {
		wantResult(t, js(c[0]), c[1])
	}
}
