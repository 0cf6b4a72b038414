// Keeps the status page up to date. It fetches the page again and changes only what differs, so that focus,
// selection and opened rows stay. It says so when the daemon does not answer, or its last sample is overdue.
"use strict";

const REFRESH_MS = 2000;
const PATIENCE_MS = 4000;
const TREND_POINTS = 60;

const main = document.querySelector("main");
const contact = document.getElementById("contact");
const trends = new Map();
let clockOffset = null; // the host's clock minus ours, in seconds
let failure = "";

function isSelected(node) {
    const selection = getSelection();
    return !selection.isCollapsed && selection.containsNode(node, true);
}

function copyAttributes(node, fresh) {
    for (const { name } of [...node.attributes]) {
        if (name !== "open" && !fresh.hasAttribute(name)) node.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
        if (node.getAttribute(name) !== value) node.setAttribute(name, value);
    }
}

// Nodes with an id keep their place, since moving one would take the focus from it.
function updateChildren(parent, freshParent) {
    const byId = new Map([...parent.children].filter(child => child.id).map(child => [child.id, child]));
    const freshIds = new Set([...freshParent.children].map(child => child.id));
    let cursor = parent.firstChild;

    for (const fresh of [...freshParent.childNodes]) {
        while (cursor?.id && !freshIds.has(cursor.id)) cursor = removeAndGoOn(cursor);
        const fits = cursor && !cursor.id && !fresh.id && cursor.nodeName === fresh.nodeName;
        const node = fits ? cursor : byId.get(fresh.id);

        if (!node) {
            parent.insertBefore(fresh, cursor);
        } else if (node === cursor || node.contains(document.activeElement) || isSelected(node)) {
            // What lies before it is either gone from the page, or is put back further down.
            while (cursor && cursor !== node) cursor = removeAndGoOn(cursor);
            cursor = node.nextSibling;
            update(node, fresh);
        } else {
            parent.insertBefore(node, cursor);
            update(node, fresh);
        }
    }
    while (cursor) cursor = removeAndGoOn(cursor);
}

function removeAndGoOn(node) {
    const next = node.nextSibling;
    node.remove();
    return next;
}

function setText(node, text) {
    if (node.data !== text && !isSelected(node)) node.data = text;
}

function update(node, fresh) {
    if (node.nodeType !== Node.ELEMENT_NODE) {
        setText(node, fresh.data);
        return;
    }
    copyAttributes(node, fresh);
    if (!node.matches(".trend, time")) updateChildren(node, fresh);
}

function drawTrends() {
    for (const row of main.querySelectorAll(".row[data-value]")) {
        const trend = trends.get(row.id) ?? { at: null, values: [] };
        trends.set(row.id, trend);
        if (trend.at === main.dataset.sampledAt || row.dataset.value === "") continue;
        trend.at = main.dataset.sampledAt;
        trend.values = [...trend.values, Number(row.dataset.value)].slice(-TREND_POINTS);

        // From 0, so that noise does not look like a change.
        const low = Math.min(0, ...trend.values), range = Math.max(...trend.values) - low || 1;
        const step = 60 / Math.max(trend.values.length - 1, 1);
        const line = document.createElementNS("http://www.w3.org/2000/svg", "polyline");
        line.setAttribute("points", trend.values.map((y, i) => `${i * step},${19 - 18 * (y - low) / range}`).join(" "));
        row.querySelector(".trend").replaceChildren(line);
    }
}

function describe(seconds) {
    const whole = Math.max(Math.round(seconds), 0);
    return whole < 60 ? `${whole} s` : `${Math.floor(whole / 60)} min ${whole % 60} s`;
}

function showTimes() {
    const now = Date.now() / 1000 + (clockOffset ?? 0);
    const age = now - Number(main.dataset.sampledAt);
    const resumes = document.getElementById("resumes");
    const isOverdue = clockOffset !== null && main.dataset.state !== "paused" && age > 2 * Number(main.dataset.interval) + 5;

    if (clockOffset !== null) {
        setText(document.getElementById("age").firstChild, `${describe(age)} ago`);
        if (resumes?.dataset.at) setText(resumes.firstChild, `in ${describe(Number(resumes.dataset.at) - now)}`);
    }
    const warning = failure || (isOverdue ? "The daemon has stopped sampling." : "");
    const text = warning && `${warning} The values below are old.`;
    if (contact.textContent !== text) contact.textContent = text;
    contact.hidden = !warning;
    main.classList.toggle("old", Boolean(warning));
}

async function refresh() {
    try {
        // An address with a password in it cannot be fetched, but the browser remembers the password.
        const response = await fetch(location.origin + location.pathname, { signal: AbortSignal.timeout(PATIENCE_MS) });
        if (!response.ok) throw new Error(`status ${response.status}`);
        const page = new DOMParser().parseFromString(await response.text(), "text/html");

        // The header has whole seconds.
        clockOffset = (Date.parse(response.headers.get("Date")) + 500 - Date.now()) / 1000 || 0;
        update(main, page.querySelector("main"));
        drawTrends();
        failure = "";
    } catch (error) {
        failure = error.name === "TimeoutError" ? "Lost contact: the daemon does not answer." : "Lost contact with the daemon.";
    }
    showTimes();
    setTimeout(refresh, REFRESH_MS);
}

drawTrends();
refresh();
setInterval(showTimes, 1000);
