// Small values that outlive a reload. A browser may forbid that, and the page works without.

function shelf(area) {
  return {
    load(name) {
      try {
        return JSON.parse(window[area].getItem(`plait.${name}`));
      } catch {
        return null;
      }
    },
    save(name, value) {
      try {
        if (value === null) window[area].removeItem(`plait.${name}`);
        else window[area].setItem(`plait.${name}`, JSON.stringify(value));
      } catch {
        // It is lost with the page, then.
      }
    },
  };
}

export const inTab = shelf("sessionStorage");
export const inBrowser = shelf("localStorage");
