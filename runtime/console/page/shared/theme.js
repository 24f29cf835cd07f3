// Light or dark: the system's, unless the user has chosen the other.

const THEME = "inhouse.theme";

export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(THEME) ?? "";
}

export function switchTheme() {
  const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  if (localStorage.getItem(THEME) === other) localStorage.removeItem(THEME);
  else localStorage.setItem(THEME, other);
  applyTheme();
}
