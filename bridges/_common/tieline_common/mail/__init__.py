"""Reading and writing mail, whichever protocol carries it. `bridge.MailBridge` joins the parts."""
