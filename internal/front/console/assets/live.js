"use strict";
(async () => {
  const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));
  let main = document.querySelector("main");
  while (main.dataset.every) {
    await pause(Number(main.dataset.every));
    if (document.hidden) continue;
    const response = await fetch(location.href).catch(() => null);
    if (response?.redirected) return location.reload();
    if (!response?.ok) continue;
    const page = new DOMParser().parseFromString(await response.text().catch(() => ""), "text/html");
    const fresh = page.querySelector("main");
    if (!fresh) continue;
    if (fresh.dataset.version === main.dataset.version) {
      const times = fresh.querySelectorAll("time");
      main.querySelectorAll("time").forEach((time, i) => (time.textContent = times[i].textContent));
      continue;
    }
    for (const fold of main.querySelectorAll("details")) page.getElementById(fold.id)?.toggleAttribute("open", fold.open);
    // Above all, a row that was unticked must not come back ticked.
    for (const input of main.querySelectorAll("input[id]")) {
      Object.assign(page.getElementById(input.id) ?? {}, { checked: input.checked, value: input.value });
    }
    const focused = document.activeElement.id;
    document.title = page.title;
    document.getElementById("news").textContent = page.title;
    main.replaceWith(fresh);
    main = fresh;
    if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  }
})();
