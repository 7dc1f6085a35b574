"""From files and objects to `SiteData`. Readers find cells; `columns` says what they mean."""
