// Lists what would make the page hard to read or use.
(() => {
  const faults = [];
  const name = (e) => e.outerHTML.slice(0, 100);
  const channels = (colour) => colour.match(/[\d.]+/g).map(Number);
  const luminance = (colour) =>
    channels(colour)
      .slice(0, 3)
      .map((c) => (c / 255 <= 0.04045 ? c / 255 / 12.92 : ((c / 255 + 0.055) / 1.055) ** 2.4))
      .reduce((sum, c, i) => sum + c * [0.2126, 0.7152, 0.0722][i], 0);
  const background = (e) => {
    const colour = getComputedStyle(e).backgroundColor;
    return channels(colour)[3] === 0 ? background(e.parentElement) : colour;
  };
  const needContrast = (e, colour, least) => {
    const [dark, light] = [luminance(colour), luminance(background(e))].sort((a, b) => a - b);
    const ratio = (light + 0.05) / (dark + 0.05);
    if (ratio < least) faults.push(`contrast ${ratio.toFixed(2)}, under ${least}: ${name(e)}`);
  };

  if (document.styleSheets.length !== 1) return ["the content policy refused the style"];
  for (const e of document.querySelectorAll("body *")) {
    if (!e.checkVisibility()) continue;
    const style = getComputedStyle(e);
    // The ratios are WCAG 2's for level AA.
    if ([...e.childNodes].some((n) => n.nodeType === Node.TEXT_NODE && n.data.trim())) needContrast(e, style.color, 4.5);
    if (e.matches("input:not([type=radio], [type=checkbox]), select, textarea")) needContrast(e, style.borderTopColor, 3);
    if (e.matches("input, select, textarea") && !e.labels.length && !e.ariaLabel) faults.push(`no label: ${name(e)}`);
    if (e.matches("img:not([alt])")) faults.push(`no alt: ${name(e)}`);
    if (e.id && document.getElementById(e.id) !== e) faults.push(`a repeated id: ${name(e)}`);
  }
  if (document.querySelectorAll("h1").length !== 1) faults.push("it needs exactly one h1");
  if (document.documentElement.scrollWidth > document.documentElement.clientWidth) faults.push("it scrolls sideways");
  return faults;
})();
